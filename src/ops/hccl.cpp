// The collectives.
#include "ops/rows.h"

namespace foothill {
namespace {

using namespace formulas;

constexpr OpRow kRows[]{
    {.names = "hccl::all_reduce", .formula = &kAllReduce},
    {.names = "hccl::barrier", .formula = &kAllReduce},
    {.names = "hccl::all_gather", .formula = &kAllGather},
    {.names = "hccl::gather_to_root", .formula = &kAllGather},
    {.names = "hccl::reduce_scatter", .formula = &kReduceScatter},
    {.names = "hccl::scatter_from_root", .formula = &kReduceScatter},
    {.names = "hccl::all_to_all", .formula = &kAllToAll},
    {.names = "hccl::broadcast", .formula = &kBroadcast},
    {.names = "hccl::reduce", .formula = &kBroadcast},
    {.names = "hccl::send", .formula = &kSend},
    {.names = "hccl::recv", .formula = &kSend},
};

}  // namespace

std::span<const OpRow> hccl_rows() { return kRows; }

}  // namespace foothill
