"""The practice site's invented data, as a pure function of the day.

Each day the oldest items of each kind go and as many new ones come, and some prices move.
"""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from random import Random

FIRST_DATE = date(2026, 3, 2)
DEPARTMENTS = ("Lamps", "Chairs", "Kitchen")


def _split(words: str) -> tuple[str, ...]:
    return tuple(words.split(", "))


_BRANDS = _split(
    "Amberwake, Bluefennel, Cairnlight, Driftmoor, Elmharbour, Fernquay, Gullhaven, Heronpath, "
    "Isleworthy, Junipeak, Kelpstone, Larkmere, Mistralind, Northolive, Ottercove, Pinewhistle, "
    "Quillbay, Reedwater, Saltmeadow"
)
_TRADES = _split("Journeys, Travel, Voyages, Expeditions, Escapes, Trails, Routes")
_COUNTRIES = _split(
    "Greece, Italy, Portugal, Iceland, Japan, Morocco, Peru, Türkiye, Croatia, Vietnam, Kenya"
)
_SERVICES = _split(
    "Incentive Trips, Conferences, Adventure Tours, Food and Wine, Family Holidays, "
    "Shore Excursions, Weddings"
)
_SPECIALITIES = _split(
    "island hopping by sailing boat, walks between mountain villages, cooking with local families, "
    "slow journeys by rail, private evenings in museums"
)
_LANGUAGES = _split("French, German, Spanish, Italian, Japanese")
_WARES = {
    "Lamps": _split("Desk Lamp, Floor Lamp, Pendant, Lantern"),
    "Chairs": _split("Armchair, Stool, Bench, Rocking Chair"),
    "Kitchen": _split("Kettle, Salt & Pepper Mill, Café Press, Bread Box"),
}
_MATERIALS = _split("Oak, Brass, Steel, Walnut, Copper")
_COLOURS = _split("Moss, Slate, Sand, Ink, Rust, Chalk")
_ROLES = _split(
    "Data Engineer, Tour Planner, Product Designer, Backend Developer, Accountant, "
    "Support Specialist, Warehouse Manager"
)
_LEVELS = _split("Junior, Senior, Lead, Staff")
_CITIES = _split("Reykjavík, Lisbon, Berlin, Athens, Kraków, Remote")
_SKILLS = _split("Python, SQL, Linux, Writing, Planning, Spreadsheets, Negotiation")


@dataclass(frozen=True, slots=True)
class Company:
    slug: str
    name: str
    destinations: tuple[str, ...]
    services: tuple[str, ...]
    description: str
    email: str
    founded: int
    staff: int
    languages: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ShopItem:
    id: int
    slug: str
    sku: str
    title: str
    department: str
    price: float
    list_price: float
    is_in_stock: bool
    description: str
    material: str
    colour: str
    weight_kg: float
    updated: date


@dataclass(frozen=True, slots=True)
class Vacancy:
    slug: str
    title: str
    company: str
    location: str
    salary: int
    skills: tuple[str, ...]
    description: str
    posted: date


@lru_cache(maxsize=4)
def companies(day: int) -> tuple[Company, ...]:
    return tuple(map(_company, _numbers(day, count=48, daily=1)))


@lru_cache(maxsize=4)
def products(day: int) -> tuple[ShopItem, ...]:
    return tuple(_product(number, day) for number in _numbers(day, count=36, daily=2))


@lru_cache(maxsize=4)
def jobs(day: int) -> tuple[Vacancy, ...]:
    """Return the day's jobs, newest first."""
    return tuple(map(_job, reversed(_numbers(day, count=24, daily=3))))


def _numbers(day: int, count: int, daily: int) -> range:
    first = 1 + daily * (day - 1)
    return range(first, first + count)


def _nth(choices: tuple[str, ...], number: int) -> str:
    return choices[(number - 1) % len(choices)]


def _slug(number: int, name: str) -> str:
    return f"{number}-{re.sub('[^a-z]+', '-', name.lower().replace('é', 'e'))}"


def _company(number: int) -> Company:
    dice = Random(f"company {number}")
    name = f"{_nth(_BRANDS, number)} {_nth(_TRADES, number)}"
    base = "Greece" if number % 4 == 1 else _nth(_COUNTRIES, number)
    destinations = tuple(dict.fromkeys((base, *dice.sample(_COUNTRIES, dice.randint(1, 2)))))
    luxury = ("Luxury Travel",) if number % 3 else ()
    return Company(
        slug=_slug(number, name),
        name=name,
        destinations=destinations,
        services=(*luxury, *dice.sample(_SERVICES, dice.randint(1, 3))),
        description=f"{name} plans trips from its office in {base}. It is best known for "
        f"{dice.choice(_SPECIALITIES)}, in groups of up to {dice.randint(6, 40)}.",
        email=f"hello@{name.lower().replace(' ', '-')}.example",
        founded=dice.randint(1975, 2022),
        staff=dice.randint(4, 120),
        languages=("English", *dice.sample(_LANGUAGES, dice.randint(1, 2))),
    )


def _product(number: int, day: int) -> ShopItem:
    dice = Random(f"product {number}")
    department = _nth(DEPARTMENTS, number)
    ware, material = _nth(_WARES[department], number), dice.choice(_MATERIALS)
    title = f"{_nth(_BRANDS, number)} {ware}"
    usual_price = dice.randint(18, 1400 if department == "Chairs" else 240)
    moves = (each for each in range(day, 1, -1) if (number + each) % 5 == 0)
    priced_on = next(moves, 1)
    # Consecutive moves take different factors, so that a move always changes the price.
    factor = (0.8, 1.1, 0.88, 1.2)[(number + priced_on // 5) % 4] if priced_on > 1 else 1
    return ShopItem(
        id=number,
        slug=_slug(number, title),
        sku=f"{department[:2].upper()}-{1000 + number}",
        title=title,
        department=department,
        price=(round(usual_price * factor) * 100 - 5) / 100,
        list_price=round(usual_price * 1.3) + 0.5,
        is_in_stock=(number + priced_on) % 7 != 0,
        description=f"The {title} is made of {material.lower()}, in batches of "
        f"{dice.randint(20, 400)}, and is guaranteed for {dice.randint(2, 10)} years.",
        material=material,
        colour=dice.choice(_COLOURS),
        weight_kg=dice.randint(4, 120) / 10,
        updated=FIRST_DATE + timedelta(days=priced_on - 1),
    )


def _job(number: int) -> Vacancy:
    dice = Random(f"job {number}")
    title = f"{_nth(_LEVELS, number)} {_nth(_ROLES, number)}"
    company = f"{dice.choice(_BRANDS)} {dice.choice(('Labs', 'Works', 'Group'))}"
    return Vacancy(
        slug=_slug(number, title),
        title=title,
        company=company,
        location=dice.choice(_CITIES),
        salary=dice.randint(38, 125) * 1000,
        skills=tuple(dice.sample(_SKILLS, 3)),
        description=f"Join a team of {dice.randint(3, 30)} at {company}, with "
        f"{dice.randint(25, 35)} days of holiday a year.",
        posted=FIRST_DATE + timedelta(days=(number - 1) // 3 - 7),
    )
