#include "machine/signals.h"

#include <semaphore.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <ctime>
#include <thread>

namespace foothill {
namespace {

using namespace std::chrono_literals;

constexpr std::array kCrashes{SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};
constexpr std::array kRequests{SIGTERM, SIGHUP, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU};
constexpr auto kLastWords = 5s;
constexpr auto kRound = 200ms;

std::atomic<FaultHandler> fault_handler{nullptr};
std::array<struct sigaction, NSIG> displaced{};
std::atomic<bool> passed_on{false};

std::atomic<pid_t> speaker_pid{0};
sem_t speak;
sem_t spoken;

thread_local volatile std::sig_atomic_t critical = 0;
thread_local volatile std::sig_atomic_t postponed = 0;

// Whether the semaphore was posted in time.
bool wait(sem_t& semaphore, std::chrono::nanoseconds patience) {
  const auto end = std::chrono::system_clock::now().time_since_epoch() + patience;
  const timespec deadline{end / 1s, end % 1s / 1ns};
  while (sem_timedwait(&semaphore, &deadline) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

void wait_for_last_words() {
  if (speaker_pid != getpid()) return;
  sem_post(&speak);
  wait(spoken, kLastWords);
}

void handle(int number, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const bool fault =
      info->si_code > 0 && (number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL);
  const FaultHandler handler = fault_handler;
  const bool may_be_ours = info->si_code > 0 && (number == SIGSEGV || number == SIGTRAP) && handler != nullptr;
  if (critical != 0 && !fault && number != SIGABRT) {
    postponed = number;
  } else if (critical != 0 || !may_be_ours || !handler(number, address_of(info->si_addr), context)) {
    if (critical == 0) wait_for_last_words();
    // The handler that we displaced may have displaced us earlier, and pass the signal back.
    if (passed_on.exchange(true)) {
      std::signal(number, SIG_DFL);
    } else {
      sigaction(number, &displaced[number], nullptr);
    }
    if (!fault) std::raise(number);  // a fault repeats by itself
  }
  errno = saved_errno;
}

void claim(int number, bool only_from_default) {
  struct sigaction current {};
  sigaction(number, nullptr, &current);
  if (current.sa_sigaction == handle || (only_from_default && current.sa_handler != SIG_DFL)) return;
  struct sigaction ours {};
  ours.sa_sigaction = handle;
  ours.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(number, &ours, &displaced[number]);
}

}  // namespace

void on_fault(FaultHandler handler) { fault_handler = handler; }

bool heeds_faults() { return fault_handler != nullptr; }

void claim_faults() {
  if (!heeds_faults()) return;
  claim(SIGSEGV, false);
  claim(SIGTRAP, false);
}

bool in_critical_section() { return critical != 0; }

void stand_by(std::function<void(bool is_dying)> duty) {
  sem_init(&speak, 0, 0);
  sem_init(&spoken, 0, 0);
  // The thread inherits this mask, and so is never the one to handle a signal.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([duty = std::move(duty)] {
    for (;;) {
      const bool is_dying = wait(speak, kRound);
      duty(is_dying);
      if (is_dying) sem_post(&spoken);
    }
  }).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);

  speaker_pid = getpid();
  for (const int number : kCrashes) claim(number, false);
  for (const int number : kRequests) claim(number, true);
}

CriticalSection::CriticalSection() { critical = critical + 1; }

CriticalSection::~CriticalSection() {
  critical = critical - 1;
  if (critical != 0 || postponed == 0) return;
  const int number = postponed;
  postponed = 0;
  std::raise(number);
}

}  // namespace foothill
