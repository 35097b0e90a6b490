"""What the model wrote reaches the customer whole."""

import random

import pytest

from midrun.intake.channels.telegram.markup import entities_of, to_messages
from tests.fakes.telegram import units

WORDS = [
    "w{}w",
    "Заказ{}",
    "{}",
    "__init{}__.py",
    "_tmp{}_/a",
    "snake_case_{}",
    "C:\\Users\\me{}\\_tmp",
    "\\\\server\\.share{}",
    "2*{}*4",
    "${}-$9",
    "Optional<t{}>",
    "https://shop.example/a_{}_/b*c?d=1&copy;=~e~f",
    "🫖{}",
]
INLINE = ["{}"] * 6 + ["**{}**", "*{}*", "`{}`", "~~{}~~", "{}<br>", "**{}", "{} `", "[{}]", "<b>{}</b>"]
LINKS = ["[{}]({})", "![{}]({})", '[{}]({} "title")', "{} <{}>", "[**{}**]({})"]
ADDRESSES = ["https://shop.example/p_{}_?a=b", "terms{}.md", "mailto:a{}@shop.example", "tel:+{}", "ftp://f/{}"]


class Reply:
    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.atoms = []
        self.markdown = "".join(
            self.block() + self.draw.choice(["\n\n", "\n"]) for _ in range(self.draw.choice([3, 90]))
        )

    def atom(self, forms):
        self.atoms.append(self.draw.choice(forms).format(1000 + len(self.atoms)))
        return self.atoms[-1]

    def line(self):
        def piece():
            if self.draw.random() < 0.15:
                return self.draw.choice(LINKS).format(self.atom(WORDS[:3]), self.atom(ADDRESSES))
            return self.draw.choice(INLINE).format(self.atom(WORDS))

        return " ".join(
            piece() for _ in range(self.draw.choice([1, 3, 3, 12, 12, 200 if self.draw.random() < 0.1 else 2]))
        )

    def block(self):
        line, some = self.line, range(self.draw.randint(1, 3))
        return self.draw.choice(
            [
                line,
                lambda: f"## {line()}",
                lambda: f"> {line()}",
                lambda: "\n".join(f"{self.atom(['{}'])}. {line()}\n   - {line()}" for _ in some),
                lambda: f"```{self.atom(['order {}'])}\n{line()}\n```",
                lambda: (
                    f"| {line()} | {line()} |\n|---|:-:|\n"
                    + "\n".join(f"| {line()} | {line()} | {line()} |" for _ in some)
                ),
                lambda: f"[{self.atom(['{}'])}]: {self.atom(ADDRESSES[:1])}",
            ]
        )()


@pytest.mark.parametrize("seed", range(40))
def test_every_word_number_and_address_survives_formatting_and_splitting(seed):
    reply = Reply(seed)
    messages = to_messages(reply.markdown, markdown=True)
    formatted = " ".join(each for it in messages for each in [it.text, *(e.get("url", "") for e in entities_of(it))])
    for shown in (formatted, " ".join(message.spelled_out() for message in messages)):
        assert [atom for atom in reply.atoms if atom not in shown] == []
    for message in messages:
        assert message.text.strip() and units(message.spelled_out()) <= 4096 and len(message.spans) <= 100
        assert all(0 < it["length"] <= units(message.text) - it["offset"] for it in entities_of(message))


@pytest.mark.parametrize(
    "text",
    [
        *("<div>\nkept\n</div>", "from $5-$10", "2*3*4 = 24", "a || b || c", "[1]: a source", "snake_case_name"),
        *("<!-- -->", "__init__.py", "C:\\Users\\me\\_tmp", "1042. tea\n3. cup\n5. pot", "*.py and *.md", "+ 7 900"),
        ">" * 30 + " deep",
    ],
)
def test_what_only_looks_like_markup_stays(text):
    assert [(each.text, each.spans) for each in to_messages(text, markdown=True)] == [(text, [])]


def test_markup_becomes_entities():
    source = (
        "# 🫖 Tea\n\n_Green_ or **black**<br>~~red~~\n\n| Order | Link |\n|--|--|\n| 7 | [track](https://a.example/7) |"
    )
    [message] = to_messages(source + "\n\n- one\n  - two\n\n```python\nx\n```", markdown=True)
    assert message.text == "🫖 Tea\n\nGreen or black\nred\n\nOrder | Link\n7 | track\n\n• one\n  • two\n\nx"
    assert [
        (it["type"], it["offset"], it["length"], it.get("url") or it.get("language")) for it in entities_of(message)
    ] == [
        ("bold", 0, 6, None),
        ("italic", 8, 5, None),
        ("bold", 17, 5, None),
        ("strikethrough", 23, 3, None),
        ("text_link", 45, 5, "https://a.example/7"),
        ("pre", 67, 1, "python"),
    ]
