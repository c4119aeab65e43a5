#include "server/rpc/metrics.h"

#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <fstream>
#include <utility>

#include "server/rpc/config.h"

namespace gpuprim::server {
namespace {

using prometheus::BuildCounter;
using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

// Values that are read when Prometheus asks.
class Snapshot {
 public:
  explicit Snapshot(std::vector<prometheus::MetricFamily> families)
      : families_(std::move(families)) {}

  template <class Number>
  void Add(const std::string& name, const std::string& help, Number value, Labels labels = {}) {
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end()) {
      family = families_.insert(
          family, {name, help, name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

void AddMemory(Engine& engine, const Admission::Load& load, Snapshot& now) {
  for (size_t i = 0; i < load.device_bytes.size(); ++i) {
    const Device& device = *engine.backend().devices[i];
    const Labels id = {{"device", device.info().id}};
    const PoolBytes pools = device.pool_bytes();
    now.Add("gpuprim_device_memory_limit_bytes", "What jobs and buffers may use",
            device.info().memory_limit_bytes, id);
    now.Add("gpuprim_device_memory_used_bytes", "Reserved by jobs and buffers",
            load.device_bytes[i], id);
    now.Add("gpuprim_device_buffer_bytes", "The part of that which buffers hold",
            load.buffer_bytes[i], id);
    now.Add("gpuprim_device_pool_bytes", "Taken from the device, in use or not", pools.device, id);
    now.Add("gpuprim_staging_pool_bytes", "Host memory taken for copies, pinned on a GPU",
            pools.staging, id);
  }
  now.Add("gpuprim_staged_pool_bytes", "Host memory taken for jobs that outgrow a device",
          engine.backend().stage->pool_bytes().device);
  now.Add("gpuprim_host_memory_limit_bytes", "For arrays in transit",
          engine.options().host_memory_bytes / 2);
  now.Add("gpuprim_host_memory_used_bytes", "Reserved for arrays in transit", load.host_bytes);
  now.Add("gpuprim_shared_memory_limit_bytes", "For regions shared with clients",
          engine.regions().limit_bytes());
  now.Add("gpuprim_shared_memory_used_bytes", "In regions shared with clients",
          engine.regions().UsedBytes());
  now.Add("gpuprim_buffers", "Buffers that exist", engine.buffers().count());
  uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  now.Add("process_resident_memory_bytes", "Resident memory", pages * sysconf(_SC_PAGESIZE));
}

void AddCompiler(const CompilerInfo& compiler, Snapshot& now) {
  for (const auto& [source, count] : {std::pair("memory", compiler.memory_hits),
                                      {"disk", compiler.disk_hits},
                                      {"compiler", compiler.compilations}}) {
    now.Add("gpuprim_compile_cache_lookups_total", "Where expressions' kernels came from", count,
            {{"source", source}});
  }
  now.Add("gpuprim_compile_cache_kernels", "Compiled expressions that are loaded", compiler.loaded);
  now.Add("gpuprim_compile_cache_disk_ok", "Whether the cache folder can be used",
          compiler.cache_status.ok());
}

}  // namespace

std::string_view Name(Kind kind) {
  return std::array{"reduce", "scan", "sort", "run", "copy", "other"}[std::to_underlying(kind)];
}

Metrics::Metrics()
    : jobs_(BuildCounter()
                .Name("gpuprim_jobs_total")
                .Help("Jobs that have ended")
                .Register(registry_)),
      unauthenticated_(BuildCounter()
                           .Name("gpuprim_unauthenticated_total")
                           .Help("Calls refused for their token or certificate")
                           .Register(registry_)
                           .Add({})) {
  const prometheus::Histogram::BucketBoundaries bounds = {1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1,
                                                          0.3,  1,    3,    10,   30,   100};
  const std::pair<const char*, const char*> stages[] = {
      {"gpuprim_job_seconds", "A good job's time from arrival to result"},
      {"gpuprim_job_queue_seconds", "Its time before it started"},
      {"gpuprim_job_copy_seconds", "Its time in copies, over all its workers"},
      {"gpuprim_job_compute_seconds", "Its time in kernels, over all its workers"}};
  auto& bytes = BuildCounter()
                    .Name("gpuprim_job_bytes_total")
                    .Help("The arrays of good jobs")
                    .Register(registry_);
  for (Kind kind : {Kind::kReduce, Kind::kScan, Kind::kSort, Kind::kRun, Kind::kCopy}) {
    OfKind& own = kinds_[std::to_underlying(kind)];
    const std::string name(Name(kind));
    for (size_t i = 0; i < own.seconds.size(); ++i) {
      own.seconds[i] = &prometheus::BuildHistogram()
                            .Name(stages[i].first)
                            .Help(stages[i].second)
                            .Register(registry_)
                            .Add({{"operation", name}}, bounds);
    }
    own.bytes = {&bytes.Add({{"operation", name}, {"direction", "in"}}),
                 &bytes.Add({{"operation", name}, {"direction", "out"}})};
    // An alert on a rate would miss the first of a series that did not start at 0.
    using enum absl::StatusCode;
    for (auto code : {kOk, kInternal, kResourceExhausted, kUnavailable}) Jobs(kind, code);
  }
}

void Metrics::Count(Kind kind, const absl::StatusOr<JobResult>& result, double seconds) {
  Jobs(kind, result.status().code()).Increment();
  if (!result.ok()) return;
  const OfKind& own = kinds_[std::to_underlying(kind)];
  const JobInfo& info = result->info;
  const double times[] = {seconds, info.queue_seconds, info.copy_seconds, info.compute_seconds};
  for (size_t i = 0; i < own.seconds.size(); ++i) own.seconds[i]->Observe(times[i]);
  own.bytes[0]->Increment(static_cast<double>(result->input_bytes));
  own.bytes[1]->Increment(static_cast<double>(result->output_bytes));
}

prometheus::Counter& Metrics::Jobs(Kind kind, absl::StatusCode code) {
  auto& counter = kinds_[std::to_underlying(kind)].by_status[std::to_underlying(code)];
  if (counter == nullptr) {
    counter = &jobs_.Add(
        {{"operation", std::string(Name(kind))}, {"status", absl::StatusCodeToString(code)}});
  }
  return *counter;
}

std::string Metrics::Scrape(Engine& engine, const Gate& gate, bool ready) const {
  Snapshot now(registry_.Collect());
  const v1::Build build = DescribeBuild();
  now.Add("gpuprim_build_info", "Always 1", 1,
          {{"version", build.version()},
           {"commit", build.commit()},
           {"backend", engine.backend().name}});
  now.Add("process_start_time_seconds", "When the daemon started", absl::ToUnixSeconds(started_));
  now.Add("gpuprim_ready", "Whether it takes jobs", ready);
  const Admission::Load load = engine.load();
  now.Add("gpuprim_jobs_in_flight", "Jobs that run or wait", engine.jobs_in_flight());
  now.Add("gpuprim_jobs_queued", "Jobs that wait for memory or workers", load.queued_jobs);
  now.Add("gpuprim_workers", "Threads that running jobs hold", load.workers);
  AddMemory(engine, load, now);
  if (const auto compiler = engine.backend().devices[0]->compiler()) AddCompiler(*compiler, now);
  now.Add("gpuprim_credentials_ok", "Whether the token and TLS files could be reloaded",
          gate.files_good());
  if (const absl::Time expiry = gate.certificate_expiry(); expiry != absl::InfiniteFuture()) {
    now.Add("gpuprim_tls_expiry_timestamp_seconds", "When the certificate expires",
            absl::ToUnixSeconds(expiry));
  }
  return now.Text();
}

}  // namespace gpuprim::server
