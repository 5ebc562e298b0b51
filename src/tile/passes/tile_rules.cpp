// Finds the instructions that a tile governs, and checks their shapes.
#include "tile/passes/tile_rules.h"

#include <map>

namespace foothill::tile {
namespace {

constexpr int kMostComputedAxes = 4;

class Sites {
 public:
  explicit Sites(const Program& program) : program_(program) { gather(0); }

  std::vector<Site> vector, cube;

 private:
  void gather(int block) {
    for (std::span<const Instruction> later = program_.blocks[block]; !later.empty();) {
      const Instruction& instruction = later.front();
      later = later.subspan(1);
      add({{program_, instruction}, later, {}});
      for (const int inner : instruction.blocks) gather(inner);
    }
  }

  void add(Site site) {
    const Instruction& instruction = site.instruction;
    const Op& op = *instruction.op;
    const TileSetting& setting = site.setting();
    if (op.name == "view" && is_from_parameter(site, instruction.inputs[0])) views_[instruction.results[0]] = &setting;
    if (op.kind != Kind::matmul && !takes_vector_tile(site)) return;
    site.domain = domain_of(site);
    if (op.kind == Kind::matmul) {
      cube.push_back(site);
      if (setting.cube && setting.cube->splits_k) replaced_.insert(setting.vector_line);
    } else if (site.domain.rank > 0 && !replaced_.contains(setting.vector_line)) {
      vector.push_back(site);
    }
  }

  // A parameter, or a view of one that was taken under the site's tile.
  bool is_from_parameter(const Site& site, int id) const {
    const auto view = views_.find(id);
    return view == views_.end() ? id < program_.parameters : view->second->vector == site.setting().vector;
  }

  bool takes_vector_tile(const Site& site) const {
    const Instruction& instruction = site.instruction;
    const Op& op = *instruction.op;
    if (instruction.author != Author::user)
      return instruction.author == Author::composite && op.kind == Kind::elementwise;
    if (site.options().copies != 0 || op.name == "view_dtype") return true;
    if (op.kind != Kind::assemble) return is_work(op.kind) && !is_cube(op.kind) && op.name != "index_put";
    // From one parameter to another, the data has to pass through UB.
    const int source = instruction.inputs[1];
    return instruction.inputs[0] < program_.parameters && is_from_parameter(site, source) && !site[1].shape.dynamic() &&
           (op.name == "assemble" || views_.contains(source));
  }

  const Program& program_;
  std::map<int, const TileSetting*> views_;  // of parameters, by register
  std::set<int> replaced_;  // lines of vector tiles that a split-k product has replaced with one of its own
};

void check_shape(Program& program, const Site& site, Stage stage) {
  const Op& op = *site.instruction.op;
  if (site.instruction.author != Author::user || !is_work(op.kind) || stores(op.kind)) return;
  // The compiler checks these, and takes others that it then gets wrong.
  const bool is_arithmetic = op.kind == Kind::elementwise && op.name != "cast" && op.rule != &rules::kPredicate;
  const auto object = [&](bool refused, const std::string& message) {
    if (refused && stage == Stage::written) refuse(program, site, kBadValue, message);
    if (!refused && stage == Stage::computed) add_warning(program.warnings, kShape, site.instruction.line, message);
  };
  if (op.kind <= Kind::along && site.domain.rank > kMostComputedAxes) {
    object(is_arithmetic, text("the device computes on at most ", kMostComputedAxes, " axes, but this ", op.name,
                               " is of ", site.domain, "; reshape it first"));
  }
  const bool along_dynamic =
      (op.kind == Kind::reduce || op.name == "gather") && site[0].shape[site.options().axis] == kDynamic;
  if (site.domain.dynamic() || along_dynamic) {
    object(is_arithmetic || along_dynamic || op.kind == Kind::matmul,
           text("an operation has the dynamic shape ", along_dynamic ? site[0].shape : site.domain,
                ", and the device compiles only static ones; take fixed views in a pypto.loop"));
  }
}

}  // namespace

void refuse(Program& program, const Site& site, std::string_view code, const std::string& message) {
  if (!program.keeps_going) site.fail(code, message);
  add_warning(program.warnings, kRefused, site.instruction.line, text('[', site.instruction.op->name, "] ", message));
}

void check_tiles(Program& program, Stage stage, const Generation& generation) {
  const Sites sites(program);
  for (const Site& site : sites.cube) check_shape(program, site, stage);
  for (const Site& site : sites.vector) check_shape(program, site, stage);
  check_cube_tiles(program, sites.cube, stage, generation);
  check_vector_tiles(program, sites.vector, stage, generation);
}

}  // namespace foothill::tile
