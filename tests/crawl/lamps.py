"""A shop with detailed pages, and the faults that a redesign can bring to them."""

import random

from tests.support.shop import Shop

FIELDS = {
    "title": {"selector": "h1"},
    "price": {"selector": ".price", "type": "number"},
    "brand": {"selector": "table tr:nth-child(1) td"},
    "weight": {"selector": "table tr:nth-child(2) td", "type": "number"},
    "stock": {"selector": ".stock"},
    "views": {"selector": ".views", "type": "integer"},
    "about": {"selector": ".about"},
}
PARTS = {
    "top": '<header><a href="/">Lampland</a></header>',
    "title": "<h1>{title}</h1>",
    "price": '<span class="price">${price:.2f}</span>',
    "rows": "<tr><th>Brand</th><td>{brand}</td></tr><tr><th>Weight</th><td>{weight} kg</td></tr>",
    "stock": '<p class="stock">{stock}</p>',
    "end": "",
}
PAGE = (
    '{top}<main><div class="product">{title}<div class="buy">{price}<button>Buy</button></div>'
    '<table>{rows}</table>{stock}<p><b class="views">{{views}}</b> views</p>'
    '<div class="about">{{about}}</div></div>{end}</main>'
)
TEASER = '<div class="card"><a href="/p/99">Fan</a><span class="price">${other:.2f}</span></div>'
NAMES = ("Arc", "Birch", "Cove", "Dune", "Elm", "Fjord", "Glen")


def item(number):
    draw = random.Random(number)
    return {
        "title": f"{NAMES[number % 7]} lamp {number}",
        "price": 20 + 3 * number + draw.choice((0.49, 0.95, 0.99)),
        "brand": ("Acme", "Lumo", "Nordlys")[number % 3],
        "weight": round(1.1 + number / 7, 1),
        "stock": "In stock" if number % 5 else "Sold out",
        "views": 100 + 37 * number,
        "about": f"Model {number} is a {draw.choice(NAMES).lower()} lamp for reading.",
    }


class Lamps(Shop):
    """A shop whose pages a test builds from parts, differently for each item if it likes."""

    def __init__(self, site, home, count=24):
        super().__init__(site, home, count, per_page=50)
        self.items = {number: item(number) for number in self.items}
        self.parts = {}
        self.configure(fields=FIELDS)

    def redesign(self, numbers, **parts):
        self.parts.update(dict.fromkeys(numbers, parts))

    def detail(self, number):
        values = self.items[number]
        price = values["price"] or 0
        derived = {"was": price * 1.25, "sale": price * 0.8, "other": 500.5 + number}
        derived |= {"part": price / 4, "cents": price * 100, "grams": values["weight"] * 1000}
        derived |= {"first": item(number)["price"], "monthly": price / 12}
        derived["ounces"] = values["weight"] * 35.274
        page = PAGE.format(**PARTS | self.parts.get(number, {}))
        return page.format(**values, **derived)


PRICE = PARTS["price"]
FAULTS = {
    "a struck-out price first": (
        {"price": '<del><span class="price">${was:.2f}</span></del>' + PRICE},
        ("price", "struck_out"),
    ),
    "a former price first, known by its class": (
        {"price": '<span class="price price--old">${was:.2f}</span>' + PRICE},
        ("price", "struck_out"),
    ),
    "a hidden sale": (
        {"price": f"<s>{PRICE}</s> <em>${{sale:.2f}}</em>"},
        ("price", "struck_out"),
    ),
    "a hidden sale inside the match": (
        {"price": '<span class="price"><del>${price:.2f}</del> <ins>${sale:.2f}</ins></span>'},
        ("price", "struck_out"),
    ),
    "a hidden sale, struck out by the page's style": (
        {
            "top": "<style>.x .price{{text-decoration:line-through}}</style>",
            "price": f'<span class="x">{PRICE}</span><b>${{sale:.2f}}</b>',
        },
        ("price", "struck_out"),
    ),
    "a bare label before the stock": (
        {"stock": '<p class="stock">Availability</p><p class="stock">{stock}</p>'},
        ("stock", "wrong_element"),
    ),
    "a weight in ounces, with no unit": (
        {"rows": PARTS["rows"].replace("{weight} kg", "{ounces:.1f}")},
        ("weight", "scale"),
    ),
    "a teaser first": ({"top": TEASER}, ("price", "wrong_element")),
    "a teaser in place of the price": ({"price": "", "end": TEASER}, ("price", "wrong_element")),
    "a twin first": (
        {"price": '<span class="price">${part:.2f}</span>' + PRICE},
        ("price", "wrong_element"),
    ),
    "an instalment": (
        {"price": '<span class="price">${part:.2f}/month</span>'},
        ("price", "unit"),
    ),
    "the logo's heading": (
        {"top": "<header><h1>Lampland</h1></header>"},
        ("title", "wrong_element"),
    ),
    "a cookie banner": (
        {"top": '<div id="cookies"><p class="stock">We value your privacy</p></div>'},
        ("stock", "wrong_element"),
    ),
    "a new row above": (
        {"rows": "<tr><th>Colour</th><td>Red {views}</td></tr>" + PARTS["rows"]},
        ("brand", "wrong_element"),
    ),
    "two fields swapped": (
        {"title": "<h1>{stock}</h1>", "stock": '<p class="stock">{title}</p>'},
        ("title", "swapped"),
    ),
    "another currency": (
        {"price": '<span class="price">{sale:.2f} €</span>'},
        ("price", "currency"),
    ),
    "another unit": (
        {"rows": PARTS["rows"].replace("{weight} kg", "{grams:.0f} g")},
        ("weight", "unit"),
    ),
    "cents": ({"price": '<span class="price">${cents:.0f}</span>'}, ("price", "scale")),
    "one price for all": ({"price": '<span class="price">$0.00</span>'}, ("price", "shared_value")),
    "one title for all": ({"title": "<h1>Product details</h1>"}, ("title", "shared_value")),
    "a template that was not filled in": (
        {"stock": '<p class="stock">undefined</p>'},
        ("stock", "wrong_element"),
    ),
    "a twelfth": ({"price": '<span class="price">${monthly:.2f}</span>'}, ("price", "scale")),
    "a renamed class": ({"price": PRICE.replace("price", "cost", 1)}, ("price", "moved")),
}
