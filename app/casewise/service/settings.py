"""The server's settings. Each is a flag of `casewise serve` and a CASEWISE_* variable."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from casewise_index.errors import CasewiseError
from casewise_models.inputs.base import Limits
from casewise_models.settings import MOST_NEIGHBOURS

MB = 2**20
SECRETS = Path("/run/secrets")  # where Docker and Kubernetes put them
Words = Annotated[list[str], NoDecode]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CASEWISE_", env_ignore_empty=True, hide_input_in_errors=True)

    store: Path
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: int = Field(1, ge=1)
    threads: int | None = Field(None, ge=1)

    api_keys: Words = Field([], repr=False)
    answer_keys: Words = Field([], repr=False)
    allow_unauthenticated: bool = False
    cors_origins: Words = []
    audit_log: Path | None = None
    audit_key: str | None = Field(None, min_length=16, repr=False)

    max_body_mb: float = Field(32, gt=0)
    max_batch: int = Field(256, ge=1)
    max_pixels: int = Field(Limits.pixels, ge=1, le=170_000_000)
    max_atoms: int = Field(Limits.atoms, ge=1, le=1000)
    max_k: int = Field(MOST_NEIGHBOURS, ge=1, le=MOST_NEIGHBOURS)
    max_queue: int = Field(128, ge=1)
    memory_mb: int = Field(1024, ge=16)
    upload_seconds: float = Field(30, gt=0)
    drain_seconds: int = Field(25, ge=0)
    reload_seconds: float = Field(1, gt=0)

    @field_validator("api_keys", "answer_keys", "cors_origins", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        return re.findall(r"[^,\s]+", given) if isinstance(given, str) else given

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if not all(key.isascii() and key.isprintable() for key in self.api_keys + self.answer_keys):
            raise ValueError("keys must be printable ASCII, since they travel in a header")
        if set(self.api_keys) & set(self.answer_keys):
            raise ValueError("a key cannot be both a full key and an answer-only key")
        if not (self.api_keys or self.answer_keys or self.allow_unauthenticated or _is_loopback(self.host)):
            raise ValueError(
                f"on {self.host}, anyone on the network could read the training cases. "
                "Set --api-keys (CASEWISE_API_KEYS), or pass --allow-unauthenticated"
            )
        if self.audit_log and not self.audit_key:
            raise ValueError(
                "--audit-log needs --audit-key (CASEWISE_AUDIT_KEY), the secret with which inputs are hashed"
            )
        return self

    def as_environment(self) -> dict[str, str]:
        """How worker processes get them."""
        values = self.model_dump(mode="json", exclude_none=True).items()
        return {
            f"CASEWISE_{name.upper()}": ",".join(value) if isinstance(value, list) else str(value)
            for name, value in values
        }


def read_settings(**given: Any) -> Settings:
    """What is given and not None, then the environment, then secret files, then the defaults."""
    chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    try:
        return Settings(_secrets_dir=SECRETS if SECRETS.is_dir() else None, **chosen)
    except ValidationError as error:
        faults = [
            "".join(f"--{str(name).replace('_', '-')}: " for name in fault["loc"])
            + fault["msg"].removeprefix("Value error, ")
            for fault in error.errors()
        ]
        raise CasewiseError(f"The server cannot start: {'; '.join(faults)}.", "invalid_settings") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
