"""Where each server's settings come from, and the checks that they pass at the start and at every reload."""

from functools import partial
from typing import Any

from tailrace_shared.config.limits import MOST_INLINE_BYTES
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.config.secrets import TOKEN_SECRET_BYTES, strong_secrets
from tailrace_shared.config.settings import Secrets, Settings
from tailrace_shared.config.watching import Source
from tailrace_shared.connections.address import Login
from tailrace_shared.model.problems import SetupError


def source_for(flags: dict[str, Any], writing: bool) -> Source:
    read_secrets = partial(_writer_secrets if writing else _edge_secrets, flags)
    fixed = {flags["redis_ca"]: "--redis-ca"} if flags["redis_ca"] else {}
    return Source(flags["config"], read_secrets, partial(_check, flags, writing), fixed)


def _edge_secrets(flags: dict[str, Any]) -> Secrets:
    return Secrets(
        edge_keys=strong_secrets("TAILRACE_EDGE_KEY"),
        token_secrets=strong_secrets("TAILRACE_TOKEN_SECRET", TOKEN_SECRET_BYTES),
        redis_logins=_logins(flags),
    )


def _writer_secrets(flags: dict[str, Any]) -> Secrets:
    from tailrace_shared.http.signing import signing_key  # here, so that no edge loads it

    if not (api_keys := strong_secrets("TAILRACE_API_KEY")):
        raise SetupError("set TAILRACE_API_KEY (or TAILRACE_API_KEY_FILE) to the key that backends will send")
    edge_keys = strong_secrets("TAILRACE_EDGE_KEY")
    if set(edge_keys) & set(api_keys):
        raise SetupError(
            "TAILRACE_EDGE_KEY must differ from TAILRACE_API_KEY, or posts would skip every check"
        )
    hook_keys = [signing_key(secret) for secret in strong_secrets("TAILRACE_HOOK_SECRET")]
    return Secrets(api_keys, edge_keys, hook_keys, redis_logins=_logins(flags))


def _logins(flags: dict[str, Any]) -> tuple[Login, Login]:
    address = parse_address(flags["redis"], flags["redis_ca"])
    return address.login, address.sentinel_login


def _check(flags: dict[str, Any], writing: bool, settings: Settings) -> None:
    if settings.limits.message_bytes > MOST_INLINE_BYTES and not flags["blobs"]:
        raise SetupError("a message_bytes above 1 MiB needs --blobs, to keep such bodies out of Redis")
    if settings.soonest_hibernation and not flags["blobs"]:
        raise SetupError(
            "hibernate_after needs --blobs on every edge and writer: sleeping channels are kept there"
        )
    if writing and settings.webhooks and not settings.secrets.hook_keys:
        raise SetupError(
            "the config has a webhook, so set TAILRACE_HOOK_SECRET (or TAILRACE_HOOK_SECRET_FILE) to sign "
            'its requests; make one with `echo "whsec_$(openssl rand -base64 32)"`'
        )
