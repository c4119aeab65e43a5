#include "server/engine/admission.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "kernels/base/bytes.h"
#include "kernels/base/reason.h"
#include "server/store/quota.h"

namespace gpuprim::server {

std::shared_ptr<Admission::Reservation> Admission::Reservation::KeepDeviceBytes(uint64_t bytes) {
  return Split({grant_.needs.device, bytes}, /*lasting=*/true);
}

std::shared_ptr<Admission::Reservation> Admission::Reservation::KeepHostBytes(uint64_t bytes) {
  return Split({grant_.needs.device, 0, bytes}, /*lasting=*/false);
}

std::shared_ptr<Admission::Reservation> Admission::Reservation::Split(const Needs& part,
                                                                      bool lasting) {
  grant_.needs.device_bytes -= part.device_bytes;
  grant_.needs.host_bytes -= part.host_bytes;
  const Grant kept = {grant_.account, part, lasting, grant_.passing && !lasting};
  const std::lock_guard lock(admission_.mutex_);
  admission_.Count({grant_.account, part, false, grant_.passing}, -1);
  admission_.Count(kept, 1);
  ++kept.account->second.users;
  return std::make_shared<Reservation>(admission_, kept);
}

Admission::Admission(Limits limits)
    : limits_(std::move(limits)),
      totals_{limits_.host_bytes, limits_.workers},
      device_workers_(limits_.device_bytes.size()) {
  totals_.append_range(limits_.device_bytes);
  for (uint64_t total : totals_) shares_.push_back(ShareOf(total, limits_.share_percent));
  uses_.resize(totals_.size());
}

absl::Status Admission::CheckFits(std::string_view caller, const Needs& needs) const {
  const std::lock_guard lock(mutex_);
  const auto found = accounts_.find(caller);
  return Fits(found == accounts_.end() ? nullptr : &found->second, needs);
}

void Admission::Request(const void* job, const std::string& caller, const Needs& needs,
                        uint64_t payload_bytes, absl::Time deadline, Callback callback) {
  std::unique_lock lock(mutex_);
  const auto account = accounts_.try_emplace(caller).first;
  account->second.uses.resize(totals_.size());
  ++account->second.users;
  device_workers_[needs.device] += needs.workers;

  uint64_t round = queue_.empty() ? 0 : queue_.front().round + 1;
  for (const Waiter& waiter : queue_) {
    if (waiter.grant.account == account) round = waiter.round + 1;
  }
  queue_.insert(
      std::ranges::upper_bound(queue_, round, {}, &Waiter::round),
      {job, {account, needs}, payload_bytes, round, absl::Now(), deadline, std::move(callback)});
  Waiters decided = Decide();
  if (!queue_.empty()) {
    Shed(limits_.queued_jobs, [](const Waiter&) { return 1; }, /*keeps_one=*/false);
    Shed(limits_.host_bytes, &Waiter::payload_bytes, /*keeps_one=*/true);
    decided.splice(decided.end(), Decide());
  }
  lock.unlock();
  Tell(std::move(decided));
}

void Admission::Withdraw(const void* job) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(queue_, job, &Waiter::job);
  if (found == queue_.end()) return;
  found->verdict = absl::CancelledError("the job was cancelled while it waited");
  Waiters decided = Decide();
  lock.unlock();
  Tell(std::move(decided));
}

std::vector<size_t> Admission::DevicesByLoad() const {
  std::vector<size_t> order(limits_.device_bytes.size());
  std::ranges::iota(order, 0);
  const std::lock_guard lock(mutex_);
  std::ranges::stable_sort(order, {}, [this](size_t i) {
    return std::pair(device_workers_[i], uses_[kFirstDevice + i].held);
  });
  return order;
}

Admission::Load Admission::load() const {
  const std::lock_guard lock(mutex_);
  Load load = {{}, {}, uses_[kHost].held, uses_[kWorkers].held, queue_.size()};
  for (const Use& device : std::span(uses_).subspan(kFirstDevice)) {
    load.device_bytes.push_back(device.held);
    load.buffer_bytes.push_back(device.lasting);
  }
  return load;
}

Admission::Parts Admission::PartsOf(const Needs& needs) const {
  Parts parts;
  for (size_t i = 0; i < limits_.device_bytes.size(); ++i) {
    const uint64_t bytes = needs.every_device_bytes + (i == needs.device ? needs.device_bytes : 0);
    if (bytes > 0) parts.push_back({kFirstDevice + i, bytes});
  }
  parts.insert(parts.end(), {{kHost, needs.host_bytes}, {kWorkers, needs.workers}});
  return parts;
}

absl::Status Admission::Fits(const Account* account, const Needs& needs) const {
  for (const auto [resource, amount] : PartsOf(needs)) {
    if (amount <= shares_[resource]) continue;
    const auto text = [&](uint64_t n) {
      return resource == kWorkers ? absl::StrCat(n) : ByteText(n);
    };
    const char* const what = resource == kWorkers ? "workers"
                             : resource == kHost  ? "of host memory"
                                                  : "of device memory";
    const char* const option = resource == kWorkers ? "max-workers"
                               : resource == kHost  ? "host-memory"
                                                    : "device-memory";
    return WithReason(reason::kNeverFits,
                      absl::ResourceExhaustedError(absl::StrCat(
                          "the job needs ", text(amount), " ", what, ", and jobs may use ",
                          text(shares_[resource]), " (see --", option,
                          limits_.share_percent < 100 ? " and --caller-share)" : ")")));
  }
  absl::Status fits;
  for (const Part& part : PartsOf(needs)) {
    const auto beside = [&](std::string_view buffers, uint64_t held, uint64_t limit) {
      if (part.amount <= limit - held) return absl::OkStatus();
      return absl::ResourceExhaustedError(absl::StrCat(
          "the job needs ", ByteText(part.amount), " of device memory, and ", buffers, " hold ",
          ByteText(held), " of the ", ByteText(limit), " allowed; delete some"));
    };
    fits.Update(beside("your buffers", account ? account->uses[part.resource].lasting : 0,
                       shares_[part.resource]));
    fits.Update(
        beside("all callers' buffers", uses_[part.resource].lasting, totals_[part.resource]));
  }
  return fits;
}

void Admission::Count(const Grant& grant, int sign) {
  for (const auto [resource, amount] : PartsOf(grant.needs)) {
    for (Use* use : {&uses_[resource], &grant.account->second.uses[resource]}) {
      use->held += sign * amount;
      if (grant.lasting) use->lasting += sign * amount;
      if (grant.passing) use->passing += sign * amount;
    }
  }
}

void Admission::Leave(const Grant& grant) {
  device_workers_[grant.needs.device] -= grant.needs.workers;
  if (--grant.account->second.users == 0) accounts_.erase(grant.account);
}

bool Admission::MayStart(Grant& grant, std::span<std::optional<uint64_t>> spare) {
  Uses& own = grant.account->second.uses;
  const Parts parts = PartsOf(grant.needs);
  bool waits = false;
  const auto lack = [&](size_t resource) {
    own[resource].closed = decision_;
    waits = true;
  };
  // A job that waits for its own caller holds up no other.
  for (const auto [resource, amount] : parts) {
    const Use& use = own[resource];
    if (amount > 0 && (use.closed == decision_ || amount > shares_[resource] - use.held))
      lack(resource);
  }
  if (waits) return false;

  grant.passing = false;
  for (const auto [resource, amount] : parts) {
    if (amount == 0) continue;
    const Use& use = uses_[resource];
    grant.passing |= spare[resource].has_value();
    if (amount > totals_[resource] - use.held ||
        use.passing + amount > spare[resource].value_or(UINT64_MAX))
      lack(resource);
  }
  for (const auto [resource, amount] : parts) {
    if (waits && !spare[resource])
      spare[resource] = totals_[resource] - uses_[resource].lasting - amount;
  }
  return !waits;
}

absl::Status Admission::CheckTimeLeft(const Waiter& waiter) const {
  const absl::Time now = absl::Now();
  const absl::Duration left = waiter.deadline - now;
  if (now - waiter.since <= 3 * left || &waiter == &queue_.back() ||
      queue_.back().deadline - now < 2 * left)
    return absl::OkStatus();
  return Busy("the job spent most of its time in the queue");
}

absl::Status Admission::Busy(std::string_view why) const {
  // The first in the queue has waited about as long as the queue takes to drain.
  const absl::Duration wait = (absl::Now() - queue_.front().since) / 2;
  return Overloaded(absl::StrCat("the server is busy and ", why),
                    std::clamp(wait, absl::Milliseconds(10), absl::Seconds(2)));
}

Admission::Waiters Admission::Decide() {
  ++decision_;
  Waiters decided;
  absl::InlinedVector<std::optional<uint64_t>, 10> spare(totals_.size());
  for (auto next = queue_.begin(); next != queue_.end();) {
    const auto waiter = next++;
    Grant& grant = waiter->grant;
    if (waiter->verdict.ok()) waiter->verdict = Fits(&grant.account->second, grant.needs);
    if (waiter->verdict.ok() && !MayStart(grant, spare)) continue;
    if (waiter->verdict.ok()) waiter->verdict = CheckTimeLeft(*waiter);
    waiter->verdict.ok() ? Count(grant, 1) : Leave(grant);
    decided.splice(decided.end(), queue_, waiter);
  }
  return decided;
}

void Admission::Shed(uint64_t limit, absl::FunctionRef<uint64_t(const Waiter&)> weight,
                     bool keeps_one) {
  while (true) {
    struct Queued {
      uint64_t weight = 0;
      size_t jobs = 0;
      Waiter* last = nullptr;
    };
    std::map<const Account*, Queued> callers;
    Queued all;
    const Queued* most = nullptr;
    for (Waiter& waiter : queue_) {
      if (!waiter.verdict.ok()) continue;
      Queued& own = callers[&waiter.grant.account->second];
      for (Queued* queued : {&own, &all})
        *queued = {queued->weight + weight(waiter), queued->jobs + 1, &waiter};
      if (most == nullptr || own.weight >= most->weight) most = &own;
    }
    if (most == nullptr || (keeps_one && all.jobs == 1)) return;
    const bool over_share =
        most->weight > ShareOf(limit, limits_.share_percent) && !(keeps_one && most->jobs == 1);
    if (all.weight <= limit && !over_share) return;
    most->last->verdict =
        Busy(absl::StrCat("its queue is full, with ", most->jobs - 1, " of your jobs"));
  }
}

void Admission::Release(const Grant& grant) {
  std::unique_lock lock(mutex_);
  Count(grant, -1);
  Leave(grant);
  Waiters decided = Decide();
  lock.unlock();
  Tell(std::move(decided));
}

void Admission::Tell(Waiters decided) {
  for (Waiter& waiter : decided) {
    if (waiter.verdict.ok()) {
      std::move(waiter.callback)(std::make_unique<Reservation>(*this, waiter.grant));
    } else {
      std::move(waiter.callback)(waiter.verdict);
    }
  }
}

}  // namespace gpuprim::server
