"""Settings of logins, tokens and TLS."""

from dataclasses import dataclass
from pathlib import Path

from kop.config import values
from kop.config.spec import setting
from kop.config.values import boolean, decimal, integer


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class SecuritySettings:
    authentication_enabled: bool = setting(
        "authenticationEnabled", "false", boolean, "Make clients log in, on every listener and over HTTP."
    )
    sasl_allowed_mechanisms: tuple[str, ...] = setting(
        "saslAllowedMechanisms",
        "",
        values.sasl_mechanisms,
        "Of `PLAIN`, `OAUTHBEARER`, `SCRAM-SHA-256` and `SCRAM-SHA-512`. Empty means all that the keys make possible.",
    )
    authentication_providers: tuple[str, ...] = setting(
        "authenticationProviders",
        "",
        values.authentication_providers,
        "Not needed. Pulsar's token and TLS providers may be named; any other stops start-up.",
    )
    anonymous_user_role: str = setting(
        "anonymousUserRole", "", str, "The role of a client with no proof on a listener without SASL. Empty refuses it."
    )
    failed_authentication_delay_ms: int = setting(
        "failedAuthenticationDelayMs", "300", integer(0), "How long the answer to a failed login is held back."
    )
    login_timeout_ms: int = setting("loginTimeoutMs", "10000", integer(1), "How long a connection has to log in.")
    max_pending_logins: int = setting(
        "maxPendingLogins", "2000", integer(1), "Most connections that have not logged in yet."
    )
    connection_max_reauth_ms: int = setting(
        "connectionMaxReauthMs", "0", integer(0), "A SASL client must log in again this often; 0 only when it expires."
    )
    token_secret_key: str = setting(
        "tokenSecretKey", "", values.Secret, "The secret that signs tokens: `file:///path` or `data:;base64,...`."
    )
    token_public_key: str = setting(
        "tokenPublicKey", "", values.Secret, "In its place, the public key that checks tokens, as DER or PEM."
    )
    token_public_alg: str = setting(
        "tokenPublicAlg", "", str, "The one algorithm to accept with that key. Empty means those of its kind."
    )
    token_auth_claim: str = setting("tokenAuthClaim", "sub", values.claim_name, "The claim that holds the role.")
    token_audience: str = setting("tokenAudience", "", str, "If set, tokens signed by that key must be meant for this.")
    token_audience_claim: str = setting(
        "tokenAudienceClaim", "aud", values.claim_name, "The claim that `tokenAudience` is looked for in."
    )
    token_allowed_clock_skew_seconds: int = setting(
        "tokenAllowedClockSkewSeconds", "0", integer(0), "How long a token counts before its start and after its end."
    )
    kop_oauth2_jwks_url: str = setting(
        "kopOauth2JwksUrl", "", values.Secret, "Where an OAuth issuer publishes its keys."
    )
    kop_oauth2_issuer: str = setting("kopOauth2Issuer", "", str, "The `iss` of that issuer's tokens.")
    kop_oauth2_audience: str = setting("kopOauth2Audience", "", str, "What their `aud` must include.")
    kop_oauth2_jwks_refresh_ms: int = setting(
        "kopOauth2JwksRefreshMs", "300000", integer(1), "The issuer's keys are fetched again once they are this old."
    )
    kop_oauth2_jwks_min_refresh_ms: int = setting(
        "kopOauth2JwksMinRefreshMs", "2000", integer(1), "Least time between two fetches, whatever tokens come."
    )
    kop_oauth2_trust_certs_file_path: Path | None = setting(
        "kopOauth2TrustCertsFilePath",
        "",
        values.optional_file,
        "The issuer's authorities, if not the system's, as PEM.",
    )
    kop_oauth2_authenticate_callback_handler: str = setting(
        "kopOauth2AuthenticateCallbackHandler", "", str, "Your own judge of OAUTHBEARER tokens: `package.module:Class`."
    )
    kop_oauth2_config_file: Path | None = setting(
        "kopOauth2ConfigFile", "", values.optional_file, "A properties file for that class."
    )

    tls_certificate_file_path: Path | None = setting(
        "tlsCertificateFilePath",
        "",
        values.optional_file,
        "The broker's certificate, then any intermediate ones, as PEM.",
    )
    tls_key_file_path: Path | None = setting(
        "tlsKeyFilePath", "", values.optional_file, "The certificate's private key, as PEM with no password."
    )
    tls_trust_certs_file_path: Path | None = setting(
        "tlsTrustCertsFilePath", "", values.optional_file, "The authorities that sign client certificates, as PEM."
    )
    tls_require_trusted_client_cert_on_connect: bool = setting(
        "tlsRequireTrustedClientCertOnConnect", "false", boolean, "Refuse a TLS client that has no certificate."
    )
    tls_protocols: tuple[str, ...] = setting(
        "tlsProtocols", "TLSv1.3,TLSv1.2", values.tls_protocols, "The versions of TLS to accept."
    )
    tls_cert_refresh_check_duration_sec: float = setting(
        "tlsCertRefreshCheckDurationSec", "10", decimal(), "How often the three PEM files are checked for changes."
    )
    tls_handshake_timeout_ms: int = setting(
        "tlsHandshakeTimeoutMs", "10000", integer(1), "A client that takes longer over its TLS handshake is closed."
    )
