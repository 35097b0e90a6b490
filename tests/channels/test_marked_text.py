import random
import re

import pytest

from midrun.intake.channels.slack.sending import _DIALECT as SLACK
from midrun.intake.formatted_text import utf16_length
from midrun.intake.marked_text import Dialect

WHATSAPP = Dialect()


@pytest.mark.parametrize(
    ("markdown", "marked"),
    [
        ("# Order\n\n**Paid**, *packed*, ~~lost~~ and `A_1`", "*Order*\n\n*Paid*, _packed_, ~lost~ and `A_1`"),
        ("# A **bold** title", "*A bold title*"),
        ("**Two\nlines** and ***both***", "*Two*\n*lines* and _*both*_"),
        ("> One\n> **two**", "> One\n> *two*"),
        ("```python\na = 1\nb = 2\n```", "```a = 1\nb = 2```"),
        ("Open [the **form**](https://a.example/f).", "Open the *form* (https://a.example/f)."),
        ("2*3*4 in __init__.py", "2*3*4 in __init__.py"),
    ],
)
def test_markdown_becomes_the_messengers_marks(markdown, marked):
    assert [text.replace("*_both_*", "_*both*_") for text in WHATSAPP.messages(markdown, 4096, markdown=True)] == [
        marked
    ]


def test_slack_gets_links_and_no_pings():
    [text] = SLACK.messages("<!channel> & <@U1>: [a > b](https://a.example/?x=1&y=2|3)", 4000, markdown=True)
    assert text == "&lt;!channel&gt; &amp; &lt;@U1&gt;: <https://a.example/?x=1&amp;y=2%7C3|a &gt; b>"


@pytest.mark.parametrize("dialect", [WHATSAPP, SLACK])
def test_any_text_fits_with_its_marks_and_loses_no_word(dialect):
    draw = random.Random(1)
    forms = [
        "{}",
        "{}",
        "**{}**",
        "*{}*",
        "`{}`",
        "[{}](https://a.example/p)",
        "{} <<<&",
        "😀{}",
        "\n\n> {}\n\n",
        "\n- {}\n",
    ]
    for _ in range(60):
        words = [f"w{number}w" for number in range(draw.randint(1, 150))]
        text, most = " ".join(draw.choice(forms).format(word) for word in words), draw.randint(80, 400)
        messages = dialect.messages(text, most, markdown=True, last_units=60)
        assert max(map(utf16_length, messages)) <= most and utf16_length(messages[-1]) <= 60
        assert re.findall(r"w\d+w", " ".join(messages)) == words
