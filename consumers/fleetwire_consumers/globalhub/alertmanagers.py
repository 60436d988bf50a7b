"""Where an Alertmanager is, and how we log in to it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from urllib3 import make_headers

from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.files import read_text

_MAX_LOGIN_BYTES = 16 * 1024


@dataclass(frozen=True, slots=True)
class Alertmanager:
    url: str
    """With no login in it, so it may be shown."""
    userinfo: str | None = field(default=None, repr=False)
    login_file: Path | None = None
    ca_file: Path | None = None

    @classmethod
    def parse(cls, text: str, login_file: Path | None = None, ca_file: Path | None = None) -> Self:
        """Raises `ValueError`, which does not repeat the text: that may hold a password."""
        try:
            parts = urlsplit(text)
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound or parts.query or parts.fragment or "@" in parts.path or " " in text:
            raise ValueError(
                "not a URL such as http://alertmanager:9093; percent-encode a password in it"
            )
        userinfo, _, address = parts.netloc.rpartition("@")
        path = parts.path.rstrip("/").removesuffix("/api/v2/alerts")
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        return cls(
            f"{parts.scheme}://{address}{path}", login if userinfo else None, login_file, ca_file
        )

    def login(self) -> dict[str, str]:
        """The header. The URL's login comes before the file's."""
        if self.userinfo or not self.login_file:
            return make_headers(basic_auth=self.userinfo, basic_auth_encoding="utf-8")
        text = read_text(self.login_file, _MAX_LOGIN_BYTES).strip()
        if ":" in text and text.isprintable():
            return make_headers(basic_auth=text, basic_auth_encoding="utf-8")
        if text and all("!" <= char <= "~" for char in text):
            return {"Authorization": f"Bearer {text}"}
        raise UsageError(f"{self.login_file} must hold one line: USER:PASSWORD, or a token")
