"""What is done to the heard words: digits, names and the language."""

import random

import pytest
from num2words import num2words

from midrun.media.speech.languages import language_of
from midrun.media.speech.numbers import has_long_run, with_digits
from midrun.media.speech.parakeet.words import Word, respelled
from midrun.settings import SpeechSettings


@pytest.mark.parametrize(
    ("language", "said", "written"),
    [
        ("en", "I meant order ten fifty seven, not that one.", "I meant order 1057, not that one."),
        ("en", "Order number one oh five seven.", "Order number 1057."),
        ("en", "It is four eight two one seven seven.", "It is 482177."),
        ("en", "My order came at ten thirty.", "My order came at 10 30."),
        ("en", "Order twenty five of them.", "Order 25 of them."),
        ("en", "Orders 1042 1057 are late.", "Orders 1042 1057 are late."),
        ("en", "Oh, no one came. One moment.", "Oh, no one came. One moment."),
        ("ru", "Мне нужен заказ две тысячи сорок восемь.", "Мне нужен заказ 2048."),
        ("ru", "Заказ десять пятьдесят семь", "Заказ 1057"),
        ("ru", "Один момент, я зову семью.", "Один момент, я зову семью."),
        ("de", "Bestellung zehn", "Bestellung zehn"),
    ],
)
def test_numbers_come_out_as_digits(language, said, written):
    assert with_digits(said, language) == written


@pytest.mark.parametrize(("language", "cue"), [("en", "order"), ("ru", "заказ")])
def test_any_order_number_survives_being_spoken(language, cue):
    draw = random.Random(1)
    for _ in range(300):
        number = draw.randrange(10, 10 ** draw.randint(2, 6))
        whole = num2words(number, lang=language).replace(",", "")
        assert with_digits(f"{cue} {whole}.", language) == f"{cue} {number}."
        one_by_one = " ".join(num2words(digit, lang=language) for digit in str(number))
        assert with_digits(f"{cue} {one_by_one}.", language) == f"{cue} {number}."


def test_only_a_run_of_digits_that_was_spelled_out_is_long():
    assert has_long_run("order 40000017")
    assert not has_long_run("1000000 people, order 1057")


@pytest.mark.parametrize(
    ("heard", "log_probability", "written"),
    [
        ("my Zephyr X 2, please", 0, "my Zephyr X2, please"),
        ("the nord cap.", -1, "the Nordkapp."),
        ("the nord cap.", 0, "the nord cap."),
        ("my Zephyr X3", -1, "my Zephyr X3"),
        ("Nordkapp's price", -1, "Nordkapp's price"),
    ],
)
def test_names_are_respelled_only_where_they_were_meant(heard, log_probability, written):
    words = respelled([Word(text, log_probability) for text in heard.split()], ["Zephyr X2", "Nordkapp"])
    assert " ".join(word.text for word in words) == written


def test_the_senders_language_settles_only_a_close_call():
    assert language_of("Да.", ["bg"]) == "bg"
    assert language_of("Да.", []) == "ru"
    assert language_of("Wo bleibt meine Bestellung, bitte?", ["en"]) == "de"


def test_naming_a_whisper_model_selects_whisper():
    assert SpeechSettings().engine == "auto"
    assert SpeechSettings(model="small").engine == "whisper"
    assert SpeechSettings(model="medium", engine="auto").engine == "auto"
