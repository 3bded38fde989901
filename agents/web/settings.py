"""Where a worker listens, and who may ask it."""

from pydantic import Field, SecretStr

from nextclick.agents.section import Section


class HttpSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(6066, ge=0, le=65535)
    advertised_host: str | None = None
    token: SecretStr | None = None
