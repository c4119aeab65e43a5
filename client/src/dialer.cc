#include "client/src/dialer.h"

#include <arpa/inet.h>
#include <grpcpp/create_channel.h>

#include <algorithm>
#include <climits>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "kernels/base/address.h"
#include "kernels/base/bytes.h"
#include "kernels/base/invalid.h"
#include "proto/wire.h"

namespace gpuprim::internal {
namespace {

grpc::ChannelArguments Arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // A connection of its own.
  arguments.SetMaxReceiveMessageSize(-1);
  // A fixed window, since gRPC's own estimate lets a busy client buffer hundreds of MiB.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 20);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
  arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);  // No compression or size checks, which cost time.
  // Retries would keep a copy of what was sent, and an idle channel could come back to another
  // server.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, INT_MAX);
  // A proxy that is meant for the web must not get arrays, least of all those for 127.0.0.1.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, wire::kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, wire::kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

bool IsUnixSocket(std::string_view address) {
  return address.starts_with("unix:") || address.starts_with("unix-abstract:");
}

std::string HostOf(std::string_view address) {
  if (IsUnixSocket(address)) return "localhost";
  if (address.starts_with("dns:"))
    address.remove_prefix(std::max(address.rfind('/') + 1, size_t{4}));
  return SplitHostPort(address).value_or(HostPort{std::string(address)}).host;
}

// By the address alone, since what any other name resolves to can change.
bool StaysOnHost(std::string_view address) {
  if (address.starts_with("dns://") && !address.starts_with("dns:///")) return false;
  const std::string host = HostOf(address);
  in_addr ip = {};
  return host == "localhost" || host == "::1" ||
         (inet_pton(AF_INET, host.c_str(), &ip) == 1 && ntohl(ip.s_addr) >> 24 == 127);
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> TlsCredentials(
    const ClientOptions& options) {
  if (options.tls_cert.empty() != options.tls_key.empty())
    return Invalid("tls_cert and tls_key go together");
  for (const auto& [name, path] : {std::pair("tls_ca", options.tls_ca),
                                   {"tls_cert", options.tls_cert},
                                   {"tls_key", options.tls_key}}) {
    if (path.empty()) continue;
    ABSL_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path),
                          _.SetPrepend() << name << ": ");
    if (!text.contains("-----BEGIN "))
      return Invalid(name, ": ", Quoted(path), " is not a PEM file");
    if (text.contains("ENCRYPTED")) return Invalid(name, ": ", Quoted(path), " is encrypted");
  }
  grpc::experimental::TlsChannelCredentialsOptions tls;
  if (!options.tls_ca.empty() || !options.tls_cert.empty()) {
    const auto files = std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
        options.tls_key, options.tls_cert, options.tls_ca, /*refresh_interval_sec=*/5);
    if (const absl::Status valid = files->ValidateCredentials(); !valid.ok()) {
      return Invalid("tls_ca, tls_cert or tls_key is damaged: ", valid.message());
    }
    if (!options.tls_ca.empty()) tls.set_root_certificate_provider(files);
    if (!options.tls_cert.empty()) tls.set_identity_certificate_provider(files);
  }
  return grpc::experimental::TlsCredentials(tls);
}

}  // namespace

absl::StatusOr<Dialer> Dialer::Create(std::string address, const ClientOptions& options) {
  Dialer dialer;
  dialer.address_ = std::move(address);
  const std::string_view token = absl::StripAsciiWhitespace(options.token);
  if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
    return Invalid("token: is not one word of printable ASCII");
  }
  if (!token.empty()) dialer.authorization_ = absl::StrCat("Bearer ", token);

  const grpc::internal::GrpcLibrary library;
  if (options.tls ||
      !(options.tls_ca + options.tls_cert + options.tls_key + options.tls_server_name).empty()) {
    dialer.server_name_ =
        options.tls_server_name.empty() ? HostOf(dialer.address_) : options.tls_server_name;
    if (dialer.server_name_.empty()) return Invalid(Quoted(dialer.address_), " names no host");
    ABSL_ASSIGN_OR_RETURN(dialer.credentials_, TlsCredentials(options));
  } else if (token.empty() || StaysOnHost(dialer.address_)) {
    dialer.credentials_ = grpc::InsecureChannelCredentials();
  } else {
    return Invalid("token: would travel in clear text to ", Quoted(dialer.address_),
                   "; turn TLS on with tls or tls_ca");
  }
  return dialer;
}

std::optional<Dialer> Dialer::At(std::string address) const {
  if (!uses_tls() && !authorization_.empty() && !StaysOnHost(address)) return std::nullopt;
  Dialer other = *this;
  other.address_ = std::move(address);
  return other;
}

Channel Dialer::Dial(bool balanced) const {
  grpc::ChannelArguments arguments = Arguments();
  if (balanced) {
    arguments.SetServiceConfigJSON(
        R"({"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}})");
    arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  }
  if (uses_tls()) {
    // It is matched as HOST or HOST:PORT.
    const bool ipv6 = std::ranges::count(server_name_, ':') > 1;
    arguments.SetSslTargetNameOverride(ipv6 ? absl::StrCat("[", server_name_, "]") : server_name_);
  }
  return std::make_shared<Connection>(grpc::CreateCustomChannel(address_, credentials_, arguments),
                                      authorization_);
}

}  // namespace gpuprim::internal
