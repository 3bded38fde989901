"""Which column holds what."""

import re
from collections.abc import Sequence

from nextclick.models.errors import NextclickError
from nextclick.pipeline.logs.layouts import LAYOUTS, Layout
from nextclick.pipeline.logs.options import NO_COLUMN, LogOptions

CONTEXT = "context."
FLAGS = {
    "item_id": "--item-column",
    "session_id": "--session-column",
    "user_id": "--user-column",
    "timestamp": "--time-column",
    "event_type": "--type-column",
}
# For each field, groups of names from the surest down. Two names of one group are a tie.
USUAL_NAMES = {
    "item_id": (
        "itemid",
        "item iid itemidx itemkey productid product sku aid articleid article clickarticleid "
        "contentid trackid songid movieid videoid newsid locationid venueid poiid asin",
    ),
    "session_id": ("sessionid", "session sid sessid sessionkey usersession visitid visit"),
    "user_id": (
        "userid",
        "user uid userkey username customerid customer memberid accountid",
        "visitorid visitor clientid userpseudoid",
    ),
    "timestamp": (
        "timestamp",
        "ts datetime eventtime eventtimestamp clicktime clicktimestamp timestampms timems "
        "timestamputc unixtime epoch",
        "time createdat clickedat occurredat",
        "date eventdate",
    ),
    "event_type": ("eventtype", "actiontype behaviortype eventname", "event action", "type"),
    "event_id": ("eventid", "clickid"),
}
# Without these two a log is still read, but differently: so a likely column is never passed over.
LIKELY = {"session_id": re.compile("sess"), "timestamp": re.compile("time|date")}


def plain(name: str) -> str:
    """Drop case, punctuation and a trailing note: `Item-ID`, `time (UTC)`, `item_id:token`."""
    return re.sub(r"\s[(\[].*|:.*|[\W_]", "", name.casefold())


def asked_columns(options: LogOptions) -> dict[str, str]:
    asked = {
        "item_id": options.item_column,
        "session_id": options.session_column,
        "user_id": options.user_column,
        "timestamp": options.time_column,
        "event_type": options.type_column,
    }
    return {field: name for field, name in asked.items() if name is not None}


def known_names(options: LogOptions) -> set[str]:
    """The plain names by which a header row is told from a title."""
    usual = {name for groups in USUAL_NAMES.values() for name in " ".join(groups).split()}
    return usual | set(map(plain, asked_columns(options).values()))


def recognised_format(names: Sequence[str]) -> str | None:
    present = set(map(plain, names))
    for name, layout in LAYOUTS.items():
        if layout.signature and present.issuperset(map(plain, layout.signature)):
            return name
    return None


def find_columns(names: Sequence[str], options: LogOptions, layout: Layout) -> dict[str, str]:
    """Return the column for each field that has one, and for each `context.NAME`."""
    asked = layout.columns | asked_columns(options)
    if options.time_column:
        asked.pop("offset", None)
    found = {field: _named(name, names) for field, name in asked.items() if name != NO_COLUMN}
    for field in USUAL_NAMES:
        free = [name for name in names if name not in found.values()]
        if field not in asked and (name := _usual(field, free, names)):
            found[field] = name
    if "item_id" not in found:
        raise _unclear("no item column was found", "--item-column", names)
    for field, pattern in LIKELY.items():
        for name in names:
            unused = name not in found.values() and not name.startswith(CONTEXT)
            if field not in found | asked and unused and pattern.search(plain(name)):
                flags = f"{FLAGS[field]} (or `{FLAGS[field]} {NO_COLUMN}`)"
                raise _unclear(f"it is unclear whether {name!r} is the {field}", flags, names)
    if not found.keys() & {"session_id", "user_id"}:
        flags = "--session-column or --user-column"
        raise _unclear("no session or user column was found", flags, names)
    found |= {name: name for name in names if name.startswith(CONTEXT)}
    context = options.context_columns or layout.context
    return found | {CONTEXT + name: _named(name, names) for name in context}


def _named(wanted: str, names: Sequence[str]) -> str:
    matches = [name for name in names if name == wanted] or [
        name for name in names if plain(name) == plain(wanted)
    ]
    if len(matches) != 1:
        how_many = "more than one" if matches else "no"
        raise NextclickError(f"there is {how_many} column {wanted!r}. {_listed(names)}")
    return matches[0]


def _usual(field: str, free: Sequence[str], names: Sequence[str]) -> str | None:
    for group in USUAL_NAMES[field]:
        matches = [name for name in free if plain(name) in group.split()]
        if len(matches) > 1 and field in FLAGS:
            either = " or ".join(map(repr, matches))
            raise _unclear(f"the {field} could be {either}", FLAGS[field], names)
        if matches:
            return matches[0]
    return None


def _unclear(problem: str, flags: str, names: Sequence[str]) -> NextclickError:
    return NextclickError(
        f"{problem}. {_listed(names)} Name the right one with {flags}. "
        "A file with no header row needs --header or --format"
    )


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:50])
    return f"The columns are {shown}{', ...' if len(names) > 50 else ''}."
