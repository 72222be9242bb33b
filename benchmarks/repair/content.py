"""The invented posts that every site shows, and so the truth that a crawl is compared with."""

from dataclasses import dataclass
from datetime import date, timedelta
from random import Random

from bylgja.model.records import Value

SITE_NAME = "Harbour Kitchen"
PER_PAGE = 5
# The first is also the site's owner, whom many themes name on every page.
AUTHORS = ("Ingrid Solheim", "Tomas Reyes", "Amara Okafor", "Wei Lindqvist")

_COUNT = 23
_CATEGORIES = ("Suppers", "Baking", "Preserves")
_TAGS = ("autumn", "budget", "freezer", "one pot", "quick", "smoky", "vegan", "weekend", "winter")
_WAYS = ("Roasted", "Pickled", "Braised", "Charred", "Salted", "Glazed")
_FOODS = ("leeks", "mackerel", "plums", "barley", "fennel", "beetroot", "quince", "mussels")
_SIDES = ("dill", "rye", "juniper", "brown butter", "horseradish", "sorrel", "caraway")
_STEPS = (
    "Rinse the {food} and leave them on a cloth until they are dry.",
    "Warm a heavy pan, and add the {side} a little at a time.",
    "Taste as you go, because {side} grows stronger as it stands.",
    "Turn the {food} once, when the edges begin to colour.",
    "Keep a spoonful of the liquid to loosen the {side} later.",
    "Let everything rest under a lid while you lay the table.",
    "What is left of the {food} keeps for some days in a cold place.",
)


@dataclass(frozen=True)
class Post:
    slug: str
    title: str
    day: date
    author: str
    category: str
    tags: tuple[str, ...]
    minutes: int
    paragraphs: tuple[str, ...]  # the first is the summary

    @property
    def byline(self) -> str:
        """Documentation themes show no author or date, so their pages say it in the text."""
        return f"Written by {self.author} on {self.day:%d %B %Y}."

    @property
    def truth(self) -> dict[str, Value]:
        body = " ".join(self.paragraphs)
        return {
            "title": self.title,
            "date": self.day.isoformat(),
            "author": self.author,
            "category": self.category,
            "tags": list(self.tags),
            "minutes": self.minutes,
            "summary": self.paragraphs[0],
            "body": body,
            "page": f"{self.title} {self.byline} Tags: {', '.join(self.tags)} Method {body}",
        }


def posts() -> list[Post]:
    """Return the posts, newest first."""
    dice, day, found = Random(1), date(2025, 11, 27), []
    for way, food in dice.sample([(way, food) for way in _WAYS for food in _FOODS], _COUNT):
        side, minutes = dice.choice(_SIDES), dice.randrange(15, 180, 5)
        steps = [step.format(food=food, side=side) for step in dice.sample(_STEPS, 5)]
        paragraphs = (
            f"This is how we make {way.lower()} {food} when there is {side} in the house.",
            " ".join(steps[:3]),
            f"It is ready in {minutes} minutes and feeds {dice.randint(2, 8)} people.",
            " ".join(steps[3:]),
        )
        tags = tuple(sorted(dice.sample(_TAGS, dice.randint(1, 3))))
        author, category = dice.choice((AUTHORS[0], *AUTHORS)), dice.choice(_CATEGORIES)
        slug, title = f"{way.lower()}-{food}", f"{way} {food} with {side}"
        found.append(Post(slug, title, day, author, category, tags, minutes, paragraphs))
        day -= timedelta(days=dice.randint(4, 30))
    return found
