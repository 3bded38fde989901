"""Where a site's clicks and catalogue are, and how they are laid out."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, FilePath, SecretStr, model_validator

from nextclick.agents.section import Section, TopicName

MAX_NAMED_FIELDS = 16

Format = Literal["json", "avro", "protobuf"]
TimeUnit = Literal["s", "ms", "us", "ns"]
FieldPath = Annotated[str, Field(min_length=1)]
NamedFields = Annotated[dict[str, FieldPath], Field(max_length=MAX_NAMED_FIELDS)]


class RegistrySettings(Section):
    url: str | None = Field(
        None,
        pattern=r"^https?://[^@\s]+$",
        description="The Schema Registry, without credentials; several with commas.",
    )
    username: str | None = Field(None, description="For HTTP basic authentication.")
    password: SecretStr | None = Field(None, description="For HTTP basic authentication.")
    ca_file: FilePath | None = Field(None, description="The authority behind its certificate.")
    cert_file: FilePath | None = Field(None, description="A client certificate, in PEM.")
    key_file: FilePath | None = Field(None, description="The client certificate's key.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.username) != bool(self.password):
            raise ValueError("username and password go together")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


class ClickLayout(Section):
    """A field is named by its path, such as `product.sku` or `items.0.id`. "" names none."""

    format: Format = Field("json", description="How a record's value is encoded.")
    item_field: FieldPath = Field("item_id", description="The path of the item's id.")
    session_field: str = Field("session_id", description="The path of the session's id.")
    user_field: str = Field("user_id", description="The path of the user's id.")
    anonymous_ids: list[str] = Field([], description='User ids that mean no user, such as "0".')
    event_id_field: str = Field("event_id", description="The path of the event's id.")
    time_field: str = Field("timestamp", description="The path of the time: ISO 8601 or a number.")
    time_unit: TimeUnit = Field("ms", description="The unit of a time that is a number.")
    type_field: str = Field("event_type", description="The path of the event's type.")
    event_types: list[str] = Field([], description="The types that are clicks; empty for all.")
    context_fields: NamedFields | None = Field(
        None,
        description="Names and paths of what models may know of a click. "
        "Unset: the `context` object if item_field is `item_id`, and otherwise nothing.",
    )
    consent_field: str = Field("consent", description="The path of the visitor's consent.")
    consent_values: list[str] = Field(
        ["true", "1", "yes", "granted"], description="The values that give consent, in any case."
    )
    assume_consent: bool | None = Field(
        None,
        description="Whether a click that lacks the field has consent. "
        "Unset: yes, unless consent_field names a field of your own.",
    )

    @model_validator(mode="after")
    def _can_give_clicks(self) -> Self:
        if not (self.session_field or self.user_field):
            raise ValueError("session_field and user_field are both empty")
        if self.event_types and not self.type_field:
            raise ValueError("event_types needs type_field")
        return self


class InputSettings(ClickLayout):
    topics: list[TopicName] = Field(["clicks"], min_length=1, description="The topics of clicks.")
    layouts: dict[TopicName, ClickLayout] = Field(
        {}, description="Per topic, the format and fields in which it differs from the rest."
    )
    max_record_bytes: int = Field(65_536, ge=1, description="A larger record is a dead letter.")
    registry: RegistrySettings = Field(
        RegistrySettings(), description="The Schema Registry, for clicks and the catalogue."
    )

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and isinstance(given.get("layouts"), dict)):
            return given
        common = {name: given[name] for name in given.keys() & ClickLayout.model_fields}
        layouts = {
            topic: common | own if isinstance(own, dict) else own
            for topic, own in given["layouts"].items()
        }
        return given | {"layouts": layouts}

    @model_validator(mode="after")
    def _layouts_have_topics(self) -> Self:
        if unknown := sorted(self.layouts.keys() - self.topics):
            raise ValueError(f"layouts names {unknown[0]}, which is not among the topics")
        return self

    def layout(self, topic: str) -> ClickLayout:
        return self.layouts.get(topic, self)


class CatalogueSettings(Section):
    topic: TopicName | None = Field(None, description="A compacted topic, keyed by item.")
    format: Format = Field("json", description="How a record's value is encoded.")
    key_format: Literal["text"] | Format = Field("text", description="How its key is encoded.")
    key_field: str = Field("", description="The path of the item's id in a key that has fields.")
    available_field: str = Field("available", description="The path of the item's availability.")
    available_values: list[str] = Field(
        [], description="The values that mean available. Empty: true, yes, or a number above 0."
    )
    published_field: str = Field("published", description="The path of its publication time.")
    time_unit: TimeUnit = Field("ms", description="The unit of a time that is a number.")
    attribute_fields: NamedFields | None = Field(
        None, description="Names and paths of its attributes. Unset: the `attributes` object."
    )
    max_age_hours: float | None = Field(
        None, gt=0, le=1e6, description="An item published longer ago is not listed."
    )
    max_items: int = Field(
        5_000_000, ge=1, description="With this many entries held, further items' are refused."
    )
