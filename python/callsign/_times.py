"""Dates, times and durations, of the standard library and of pandas."""

import datetime
import re
from typing import Any

import numpy as np

from ._errors import NotData
from ._frameworks import loaded
from ._tagged import Missing, Tagged, library, require

_UNITS = ("s", "ms", "us", "ns")


def lower(value: datetime.date | datetime.time | datetime.timedelta) -> Tagged:
    """A time is ISO 8601 text, with notes in brackets: 2024-10-27T02:30+01:00[Europe/Oslo]."""
    timed: Any = value
    if isinstance(value, loaded("pandas", "Timedelta")):
        return Tagged("timedelta", {"count": int(timed.asm8.view("i8")), "unit": timed.unit})
    if isinstance(value, datetime.timedelta):
        return Tagged("timedelta", {"count": value // datetime.timedelta.resolution})
    if not isinstance(value, (datetime.datetime, datetime.time)):
        return Tagged("date", datetime.date.isoformat(value))
    zone = "" if value.tzinfo is None else zone_name(value.tzinfo)
    notes = [zone] if zone[:1].isalpha() and type(value.tzinfo) is not datetime.timezone else []
    notes += ["fold=1"] if value.fold else []
    notes += [f"unit={timed.unit}"] if isinstance(value, loaded("pandas", "Timestamp")) else []
    tag = "time" if isinstance(value, datetime.time) else "datetime"
    return Tagged(tag, value.isoformat() + "".join(f"[{note}]" for note in notes))


def zone_name(zone: datetime.tzinfo) -> str:
    """A time zone as Arrow writes it: "Europe/Oslo", "UTC" or "+05:30"."""
    key = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if isinstance(key, str):
        return key
    if (offset := zone.utcoffset(None)) is None:
        raise NotData(f"has the time zone {zone!r}, which has no name\n  use zoneinfo.ZoneInfo")
    return datetime.time(tzinfo=datetime.timezone(offset)).isoformat()[8:] if offset else "UTC"


def zone_named(name: str) -> datetime.tzinfo:
    if name == "UTC":
        return datetime.timezone.utc
    if name[:1] in "+-":
        zone = datetime.time.fromisoformat("00:00" + name).tzinfo
        require(zone is not None, "it has no time zone")
        return zone or datetime.timezone.utc
    return _zone_info(name)


def open_datetime(text: str) -> datetime.datetime:
    written, zone, fold, unit = _split(text)
    if unit:
        require(unit in _UNITS, f"it has the unit {unit}")
        stamp = library("pandas").Timestamp(written).as_unit(unit)
        converted: datetime.datetime = stamp.tz_convert(zone) if zone else stamp
        return converted
    moment = datetime.datetime.fromisoformat(written).replace(fold=fold)
    if zone is None:
        return moment
    local = moment.replace(tzinfo=zone)
    # If this host has other rules for the zone, the instant is kept, and not the clock's reading.
    return local if moment.utcoffset() in (None, local.utcoffset()) else moment.astimezone(zone)


def open_time(text: str) -> datetime.time:
    written, zone, fold, _ = _split(text)
    time = datetime.time.fromisoformat(written)
    return time.replace(tzinfo=zone or time.tzinfo, fold=fold)


def open_timedelta(content: dict[str, Any]) -> Any:
    require(type(content["count"]) is int, "its count is not an int")
    if "unit" not in content:
        return datetime.timedelta(microseconds=content["count"])
    require(content["unit"] in _UNITS, "it has an unknown unit")
    return library("pandas").Timedelta(np.timedelta64(content["count"], content["unit"]))


def _split(text: str) -> tuple[str, datetime.tzinfo | None, int, str]:
    found = re.fullmatch(r"([^[]+)(?:\[([^]=]+)])?(\[fold=1])?(?:\[unit=(\w+)])?", text)
    if found is None:
        raise ValueError(f"{text[:80]!r} is not ISO 8601")
    written, zone, fold, unit = found.groups()
    zone_info = _zone_info(zone) if zone else None
    return re.sub("Z$", "+00:00", written), zone_info, 1 if fold else 0, unit or ""


def _zone_info(name: str) -> datetime.tzinfo:
    import zoneinfo

    require(re.fullmatch(r"[\w+-]+(/[\w+-]+){0,3}", name, re.ASCII), f"{name!r} is no time zone")
    try:
        return zoneinfo.ZoneInfo(name)
    except zoneinfo.ZoneInfoNotFoundError:
        raise Missing(f"this host doesn't know the time zone {name}; install tzdata") from None
