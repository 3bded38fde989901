"""Where a site's clicks and catalogue are, and how they are laid out."""

from pydantic import Field, PositiveFloat

from nextclick.agents.section import Section, TopicName


class InputSettings(Section):
    topics: list[TopicName] = Field(["clicks"], min_length=1)


class CatalogueSettings(Section):
    topic: TopicName | None = None
    max_age_hours: PositiveFloat | None = None
