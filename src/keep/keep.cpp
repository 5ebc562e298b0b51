// Keeps the files that are older than a run without values from being replaced or removed by it.
//
// These stand in for the C library's functions, in every program of the run. What one writes over NAME goes to
// NAME.no-values, its twin, and for the rest of the run NAME is read from there. Appending loses nothing, and is let
// be.
#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>

namespace {

constexpr const char* kSuffix = ".no-values";
// What tools make again by themselves.
constexpr std::array kUnguarded{kSuffix, "__pycache__/", ".pytest_cache/", ".git/", "/proc/", "/sys/"};

// In nanoseconds since 1970. Kept, since a program may clear its environment.
long long run_start() {
  static std::atomic<long long> start{0};
  if (const char* text = start == 0 ? std::getenv("_FOOTHILL_KEEP_BEFORE") : nullptr)
    start = std::strtoll(text, nullptr, 10);
  return start;
}

struct Path {
  int folder;
  const char* name;
};

struct File {
  bool is_old = false;
  bool is_folder = false;
  bool has_data = false;
  unsigned long long inode = 0;
};

std::optional<File> look(Path path, int flags = 0) {
  const int saved_errno = errno;
  struct statx found {};
  const bool exists = syscall(SYS_statx, path.folder, path.name, flags, STATX_BASIC_STATS | STATX_BTIME, &found) == 0;
  errno = saved_errno;
  if (!exists) return std::nullopt;
  const statx_timestamp made = (found.stx_mask & STATX_BTIME) != 0 ? found.stx_btime : found.stx_mtime;
  return File{made.tv_sec * 1'000'000'000 + made.tv_nsec < run_start(), S_ISDIR(found.stx_mode),
              S_ISREG(found.stx_mode) && found.stx_size > 0, found.stx_ino};
}

bool is_guarded(Path path) {
  for (const char* part : kUnguarded) {
    if (path.name == nullptr || std::strstr(path.name, part) != nullptr) return false;
  }
  return true;
}

bool is_kept(Path path, int flags = 0) {
  const auto file = is_guarded(path) ? look(path, flags) : std::nullopt;
  return file && file->is_old && file->has_data;
}

bool is_old_folder(Path path) {
  const auto file = is_guarded(path) ? look(path, AT_SYMLINK_NOFOLLOW) : std::nullopt;
  return file && file->is_old && file->is_folder;
}

void tell(Path path, const char* fate, const char* suffix = "") {
  std::array<char, PATH_MAX> name{};
  for (std::size_t at = 0; at + 1 < name.size() && path.name[at] != 0; ++at)
    name[at] = static_cast<unsigned char>(path.name[at]) < ' ' ? '?' : path.name[at];
  dprintf(STDERR_FILENO, "foothill: values are skipped, so %s %s%s%s\n", name.data(), fate,
          *suffix != 0 ? name.data() : "", suffix);
}

int raw_open(Path path, int flags, mode_t mode = 0) {
  return static_cast<int>(syscall(SYS_openat, path.folder, path.name, flags, mode));
}

int raw_unlink(Path path, int flags = 0) {
  return static_cast<int>(syscall(SYS_unlinkat, path.folder, path.name, flags));
}

int raw_rename(Path from, Path to, unsigned flags) {
  return static_cast<int>(syscall(SYS_renameat2, from.folder, from.name, to.folder, to.name, flags));
}

bool copy(Path from, Path to) {
  const int source = raw_open(from, O_RDONLY | O_CLOEXEC);
  const int target = source < 0 ? -1 : raw_open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  ssize_t sent = target < 0 ? -1 : 1;
  while (sent > 0) sent = sendfile(target, source, nullptr, INT_MAX);
  if (target >= 0) close(target);
  if (source >= 0) close(source);
  return sent == 0;
}

class Twin {
 public:
  explicit Twin(Path original) : original_(original) {
    int length = static_cast<int>(std::strlen(original.name));
    while (length > 1 && original.name[length - 1] == '/') --length;
    std::snprintf(name_.data(), name_.size(), "%.*s%s", length, original.name, kSuffix);
  }

  Path path() const { return {original_.folder, name_.data()}; }
  bool is_of_this_run() const { return !look(path()).value_or(File{.is_old = true}).is_old; }

  // Clears away an earlier run's.
  void prepare() const {
    if (is_of_this_run()) return;
    tell(original_, "is kept; what is written over it goes to ", kSuffix);
    const auto remove = [](const char* name, const struct stat* /*status*/, int kind, FTW* /*walk*/) {
      return raw_unlink({AT_FDCWD, name}, kind == FTW_DP ? AT_REMOVEDIR : 0);
    };
    if (raw_unlink(path()) != 0 && errno == EISDIR && original_.folder == AT_FDCWD)
      nftw(name_.data(), remove, 16, FTW_DEPTH | FTW_PHYS);
  }

 private:
  Path original_;
  std::array<char, PATH_MAX + 16> name_{};
};

// Calls open(path) with the file or with its twin.
template <typename Open>
auto opening(Path path, int flags, Open open) {
  if (!is_kept(path)) return open(path);
  const Twin twin(path);
  const bool overwrites = (flags & O_TRUNC) != 0 || ((flags & O_ACCMODE) != O_RDONLY && (flags & O_APPEND) == 0);
  if (twin.is_of_this_run()) return open(twin.path());
  if (!overwrites || (flags & O_EXCL) != 0) return open(path);
  twin.prepare();
  const bool is_made =
      (flags & O_TRUNC) != 0 ? close(raw_open(twin.path(), O_WRONLY | O_CREAT, 0600)) == 0 : copy(path, twin.path());
  if (!is_made) raw_unlink(twin.path());
  return open(twin.path());
}

int open_file(Path path, int flags, va_list rest) {
  const mode_t mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
  return opening(path, flags, [&](Path chosen) { return raw_open(chosen, flags, mode); });
}

// Folders that the program believes it has removed, so that it can make them again.
std::array<std::atomic<unsigned long long>, 256> spared_folders;
std::atomic<std::size_t> spared_count{0};

int remove_file(Path path, int flags) {
  if ((flags & AT_REMOVEDIR) == 0 && is_kept(path, AT_SYMLINK_NOFOLLOW)) {
    tell(path, "is not removed");
    raw_unlink(Twin(path).path());
    return 0;
  }
  const int status = raw_unlink(path, flags);
  if (status == 0 || errno != ENOTEMPTY || !is_old_folder(path)) return status;
  spared_folders[spared_count++ % spared_folders.size()] = look(path).value_or(File{}).inode;
  return 0;
}

int make_folder(Path path, mode_t mode) {
  const int status = static_cast<int>(syscall(SYS_mkdirat, path.folder, path.name, mode));
  if (status == 0 || errno != EEXIST || spared_count == 0) return status;
  const unsigned long long inode = look(path).value_or(File{}).inode;
  for (auto& spared : spared_folders) {
    if (inode != 0 && spared == inode) return static_cast<int>(spared = 0);
  }
  return status;
}

int rename_file(Path from, Path to, unsigned flags) {
  if (is_old_folder(from)) {
    tell(from, "may not be moved");
    errno = EROFS;
    return -1;
  }
  const Twin source(from);
  const Twin target(to);
  if (is_kept(to, AT_SYMLINK_NOFOLLOW) && (flags & RENAME_NOREPLACE) == 0) {
    target.prepare();
    to = target.path();
  }
  if (is_kept(from, AT_SYMLINK_NOFOLLOW)) {
    if (source.is_of_this_run()) return raw_rename(source.path(), to, flags);
    tell(from, "is copied, not moved");
    return copy(from, to) ? 0 : -1;
  }
  const int status = raw_rename(from, to, flags);
  if (status == 0 || errno != ENOTEMPTY || !is_old_folder(to)) return status;
  target.prepare();
  return raw_rename(from, target.path(), flags);
}

Path here(const char* name) { return {AT_FDCWD, name}; }

[[gnu::constructor]] void start() { run_start(); }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int open(const char* name, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int descriptor = open_file(here(name), flags, rest);
  va_end(rest);
  return descriptor;
}

int openat(int folder, const char* name, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int descriptor = open_file({folder, name}, flags, rest);
  va_end(rest);
  return descriptor;
}

int creat(const char* name, mode_t mode) {
  constexpr int kFlags = O_WRONLY | O_CREAT | O_TRUNC;
  return opening(here(name), kFlags, [&](Path chosen) { return raw_open(chosen, kFlags, mode); });
}

FILE* fopen(const char* name, const char* mode) {
  static std::atomic<decltype(&fopen)> original{nullptr};
  if (original == nullptr) original = reinterpret_cast<decltype(&fopen)>(dlsym(RTLD_NEXT, "fopen"));
  const int updates = std::strchr(mode, '+') != nullptr ? O_RDWR : O_RDONLY;
  const int anew = O_TRUNC | (std::strchr(mode, 'x') != nullptr ? O_EXCL : 0);
  const int flags = *mode == 'w' ? anew : *mode == 'a' ? O_APPEND : updates;
  return opening(here(name), flags, [&](Path chosen) { return original.load()(chosen.name, mode); });
}

int truncate(const char* name, off_t size) noexcept {
  return opening(here(name), O_WRONLY,
                 [&](Path chosen) { return static_cast<int>(syscall(SYS_truncate, chosen.name, size)); });
}

int unlink(const char* name) noexcept { return remove_file(here(name), 0); }
int unlinkat(int folder, const char* name, int flags) noexcept { return remove_file({folder, name}, flags); }
int rmdir(const char* name) noexcept { return remove_file(here(name), AT_REMOVEDIR); }
int remove(const char* name) noexcept {
  return remove_file(here(name), look(here(name), AT_SYMLINK_NOFOLLOW).value_or(File{}).is_folder ? AT_REMOVEDIR : 0);
}
int mkdir(const char* name, mode_t mode) noexcept { return make_folder(here(name), mode); }
int rename(const char* from, const char* to) noexcept { return rename_file(here(from), here(to), 0); }
int renameat(int from_folder, const char* from, int to_folder, const char* to) noexcept {
  return rename_file({from_folder, from}, {to_folder, to}, 0);
}
int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) noexcept {
  return rename_file({from_folder, from}, {to_folder, to}, flags);
}

[[gnu::alias("open")]] int open64(const char* name, int flags, ...);
[[gnu::alias("openat")]] int openat64(int folder, const char* name, int flags, ...);
[[gnu::alias("creat")]] int creat64(const char* name, mode_t mode);
[[gnu::alias("fopen")]] FILE* fopen64(const char* name, const char* mode);
[[gnu::alias("truncate")]] int truncate64(const char* name, off_t size) noexcept;

}  // extern "C"
#pragma GCC visibility pop
