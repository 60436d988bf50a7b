"""Tokens for Amazon MSK, from AWS's own signer. It needs the extra `msk`."""

import os
import threading
from functools import cache

from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import (
    generate_auth_token_from_credentials_provider,
)
from botocore import credentials, exceptions
from botocore.config import Config
from botocore.session import Session

from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka.msk_settings import IamLogin
from fleetwire_runtime.text import one_line

_STS = Config(connect_timeout=5, read_timeout=5, retries={"total_max_attempts": 2})
# botocore lets those of a token file, a credential process and a failed renewal through.
_FAULTS = (exceptions.BotoCoreError, exceptions.ClientError, OSError, ValueError, RuntimeError)
_PASSING = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.CredentialRetrievalError,
)


class Signer(credentials.CredentialProvider):  # type: ignore[misc]
    def __init__(self, login: IamLogin) -> None:
        self._login = login
        self._lock = threading.Lock()
        self._region = ""
        self._found: credentials.Credentials | None = None

    def token(self) -> str:
        """Good for 15 minutes."""
        try:
            with self._lock:
                # Temporary credentials renew themselves, and keep their session's name, which MSK
                # lets no connection change. Others are read again, as their file may be replaced.
                if not isinstance(self._found, credentials.RefreshableCredentials):
                    self._find()
                return str(generate_auth_token_from_credentials_provider(self._region, self)[0])
        except _FAULTS as error:
            fault = Unavailable if _may_pass(error) else Failure
            raise fault(f"cannot get AWS credentials for MSK: {one_line(str(error))}") from None

    def load(self) -> credentials.ReadOnlyCredentials:
        """What the signer calls."""
        assert self._found is not None
        return self._found.get_frozen_credentials()

    def _find(self) -> None:
        login = self._login
        session = Session(profile=login.profile)
        session.set_default_client_config(_STS)
        self._region = (
            login.region or os.environ.get("AWS_REGION") or session.get_config_variable("region")
        )
        if not self._region:
            raise Failure("the broker's name does not tell MSK's region: set AWS_REGION")
        session.set_config_variable("region", login.sts_region or self._region)
        found = session.get_credentials()
        if found is None:
            raise Failure(
                "found no AWS credentials for MSK: give the pod or the machine a role, "
                "or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        self._found = self._in_role(session, found) if login.role else found

    def _in_role(self, session: Session, own: credentials.Credentials) -> credentials.Credentials:
        named = {"RoleSessionName": self._login.session_name, "ExternalId": self._login.external_id}
        fetcher = credentials.AssumeRoleCredentialFetcher(
            session.create_client,
            own,
            self._login.role,
            {name: value for name, value in named.items() if value},
        )
        return credentials.DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")


@cache
def signer_for(login: IamLogin) -> Signer:
    """One for all clients, so that a role is assumed once."""
    return Signer(login)


def _may_pass(error: Exception) -> bool:
    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
        return status >= 500 or "Throttl" in error.response.get("Error", {}).get("Code", "")
    return isinstance(error, _PASSING)
