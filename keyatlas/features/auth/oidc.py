"""The OpenID Connect authorisation code flow with PKCE, against one provider."""

import secrets
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError
lazy import requests
lazy from authlib.common.errors import AuthlibBaseError
lazy from authlib.integrations.requests_client import OAuth2Session
lazy from authlib.oidc.core import CodeIDToken
lazy from joserfc import jwt
lazy from joserfc.errors import JoseError
lazy from joserfc.jwk import KeySet
lazy from joserfc.jws import JWSRegistry

from keyatlas.core.errors import InvalidInputError, NotSignedInError, UnavailableError
from keyatlas.core.listen_config import is_loopback
from keyatlas.core.permissions import Role

TIMEOUT_S = 10.0
CLOCK_LEEWAY_S = 120
# Asymmetric only: with HMAC, any holder of the client secret could forge an ID token.
SIGNING_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384"]


class ProviderMetadata(BaseModel):
    """The used part of a provider's discovery document."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None


class SsoOptions(BaseModel):
    """What the operator chooses. `groups_by_role` maps each role to the groups that grant it."""

    client_id: str
    client_secret: str
    groups_by_role: dict[Role, list[str]]
    scope: str = "openid profile email"
    name_claim: str = "preferred_username"
    groups_claim: str = "groups"
    session_minutes: int = 60


class SsoConfig(SsoOptions):
    """The stored configuration of single sign-on."""

    provider: ProviderMetadata


@dataclass(frozen=True)
class PendingSignIn:
    """The random values that bind a provider's response to the browser that asked for it."""

    state: str = field(default_factory=secrets.token_urlsafe)
    nonce: str = field(default_factory=secrets.token_urlsafe)
    code_verifier: str = field(default_factory=secrets.token_urlsafe)

    def to_cookie(self) -> str:
        """Return the three values as one cookie value."""
        return f"{self.state}.{self.nonce}.{self.code_verifier}"

    @classmethod
    def from_cookie(cls, cookie: str, returned_state: str) -> Self:
        """Return the values in `cookie`. Raise `NotSignedInError` if its state differs."""
        values = cookie.split(".")
        is_complete = len(values) == 3 and all(values)
        if not (
            is_complete and secrets.compare_digest(values[0].encode(), returned_state.encode())
        ):
            raise NotSignedInError(
                "This sign-in has expired or was not started in this browser (its state does not "
                "match). Start it again."
            )
        return cls(*values)


def discover_provider(issuer: str) -> ProviderMetadata:
    """Fetch the discovery document of `issuer`. Raise `InvalidInputError` if it is unusable."""
    _require_secure_url(issuer)
    url = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
    try:
        provider = ProviderMetadata.model_validate(_fetch_json(url))
    except (requests.RequestException, ValidationError) as error:
        raise InvalidInputError(
            f"{url} is no OpenID Connect discovery document: {error}"
        ) from error
    if provider.issuer != issuer:
        raise InvalidInputError(f"The provider's issuer is {provider.issuer!r}, not {issuer!r}.")
    for endpoint in provider.model_dump(exclude_none=True).values():
        _require_secure_url(endpoint)
    return provider


def build_authorisation_url(config: SsoConfig, redirect_uri: str, pending: PendingSignIn) -> str:
    """Return the provider's URL to which the browser is sent."""
    with _create_session(config, redirect_uri) as session:
        url, _ = session.create_authorization_url(
            config.provider.authorization_endpoint,
            state=pending.state,
            code_verifier=pending.code_verifier,
            nonce=pending.nonce,
        )
    return str(url)


def fetch_claims(
    config: SsoConfig, redirect_uri: str, pending: PendingSignIn, code: str
) -> dict[str, Any]:
    """Redeem `code`, and return the verified ID token's claims, with any missing from UserInfo."""
    provider = config.provider
    try:
        with _create_session(config, redirect_uri) as session:
            token = session.fetch_token(
                provider.token_endpoint, code=code, code_verifier=pending.code_verifier
            )
        claims = _verify_id_token(config, token, pending.nonce)
        if provider.userinfo_endpoint and {config.name_claim, config.groups_claim} - claims.keys():
            user_info = _fetch_json(provider.userinfo_endpoint, token["access_token"])
            if user_info.get("sub") == claims["sub"]:
                claims = user_info | claims
    except (AuthlibBaseError, JoseError) as error:
        raise NotSignedInError(f"The identity provider's answer was rejected: {error}") from error
    except requests.RequestException as error:
        raise UnavailableError(
            "The identity provider cannot be reached. Try again, or use a local account."
        ) from error
    return claims


def _verify_id_token(config: SsoConfig, token: dict[str, Any], nonce: str) -> dict[str, Any]:
    # The keys are fetched for each sign-in, so a rotated or withdrawn key takes effect at once.
    keys = KeySet.import_key_set(_fetch_json(config.provider.jwks_uri))
    registry = JWSRegistry(algorithms=SIGNING_ALGORITHMS, strict_check_header=False)
    decoded = jwt.decode(token.get("id_token", ""), keys, registry=registry)
    claims = CodeIDToken(
        decoded.claims,
        decoded.header,
        {"iss": {"essential": True, "values": [config.provider.issuer]}},
        {"nonce": nonce, "client_id": config.client_id, "access_token": token.get("access_token")},
    )
    claims.validate(leeway=CLOCK_LEEWAY_S)
    return dict(claims)


def _create_session(config: SsoConfig, redirect_uri: str) -> OAuth2Session:
    return OAuth2Session(
        config.client_id,
        config.client_secret,
        scope=config.scope,
        redirect_uri=redirect_uri,
        code_challenge_method="S256",
        default_timeout=TIMEOUT_S,
    )


def _fetch_json(url: str, access_token: str | None = None) -> Any:
    headers = {"Authorization": f"Bearer {access_token}"} if access_token else {}
    response = requests.get(url, headers=headers, timeout=TIMEOUT_S, allow_redirects=False)
    response.raise_for_status()
    return response.json()


def _require_secure_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme != "https" and not (
        parts.scheme == "http" and is_loopback(parts.hostname or "")
    ):
        raise InvalidInputError(f"The provider's address {url!r} must begin with https://.")
