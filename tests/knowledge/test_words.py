"""Stems in every language, for the knowledge search and the console's."""

import random
import sqlite3

import pytest
import Stemmer

from midrun.memory.languages import LANGUAGES
from midrun.memory.words import index_terms, matching_spans, query_terms, stems

# A message, and another form of one of its words.
FORMS = {
    "arabic": ("أين الطلبات الجديدة", "طلبات"),
    "armenian": ("Որտեղ են իմ պատվերները", "պատվերների"),
    "basque": ("Non dago nire etxea eta liburuak", "liburua"),
    "catalan": ("On són les meves comandes?", "comanda"),
    "czech": ("Kde jsou moje objednávky?", "objednávka"),
    "danish": ("Hvor er pakkerne?", "pakken"),
    "dutch": ("Waar zijn mijn bestellingen?", "bestelling"),
    "english": ("Where are my deliveries?", "delivery"),
    "esperanto": ("Kie estas miaj mendoj?", "mendo"),
    "estonian": ("Kus on minu tellimused?", "tellimuse"),
    "finnish": ("Paketti on varastossa", "varastosta"),
    "french": ("Où sont mes journaux ?", "journal"),
    "german": ("Wo sind meine Bücher?", "Buch"),
    "greek": ("Πού είναι τα δέματα μου;", "δέματος"),
    "hindi": ("मेरी किताबें कहाँ हैं", "किताबों"),
    "hungarian": ("Hol vannak a csomagok?", "csomagot"),
    "indonesian": ("Di mana kiriman saya?", "dikirim"),
    "irish": ("Cá bhfuil an bosca?", "mbosca"),
    "italian": ("Dove sono i miei ordini?", "ordine"),
    "lithuanian": ("Kur yra mano užsakymai?", "užsakymas"),
    "nepali": ("मेरा किताबहरू कहाँ छन्", "किताबको"),
    "norwegian": ("Hvor er pakkene mine?", "pakken"),
    "persian": ("سفارشها کجاست", "سفارش"),
    "polish": ("Gdzie są moje zamówienia?", "zamówienie"),
    "portuguese": ("Onde estão os meus pedidos?", "pedir"),
    "romanian": ("Unde sunt pachetele mele?", "pachetul"),
    "russian": ("Где мои заказы?", "заказать"),
    "serbian": ("Где су моје поруџбине?", "поруџбинама"),
    "sesotho": ("Ke batla ho reka", "rekile"),
    "spanish": ("¿Dónde están mis devoluciones?", "devolución"),
    "swedish": ("Var är mina beställningar?", "beställningen"),
    "tamil": ("என் புத்தகங்கள் எங்கே", "புத்தகம்"),
    "turkish": ("Siparişlerim nerede?", "sipariş"),
    "yiddish": ("וווּ זענען די באַשטעלונגען", "באַשטעלונג"),
}


def finds(query, terms):
    """Through an index like the console's, which refuses a term that it would cut in two."""
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE search USING fts5(stems, detail=none)")
    db.execute("INSERT INTO search VALUES (?)", [" ".join(terms)])
    match = " AND ".join("(" + " OR ".join(f'"{term}"' for term in group) + ")" for group in query_terms(query))
    found = db.execute("SELECT 1 FROM search WHERE search MATCH ?", [match]).fetchall()
    db.close()
    return bool(found)


def test_every_stemmer_is_used():
    assert set(Stemmer.algorithms()) - {"porter", "dutch_porter"} == LANGUAGES == set(FORMS)


@pytest.mark.parametrize("language", FORMS)
def test_another_form_of_a_word_finds_it(language):
    text, query = FORMS[language]
    assert finds(query, index_terms(text))
    assert matching_spans(text, query)
    assert not any(finds(query, index_terms(other)) for other in ("Is this the way to the station?", "Это не тот"))


@pytest.mark.parametrize("forms", ["посылка посылок", "подарок подарки", "деньги денег"])
def test_a_vowel_that_comes_and_goes_does_not_matter(forms):
    one, other = forms.split()
    assert finds(one, stems(other))
    assert finds(other, index_terms(one))


def test_a_message_of_one_word_is_stemmed_too():
    assert finds("Bestellung", index_terms("Bestellungen"))
    assert finds("istanbul", index_terms("İSTANBUL"))


@pytest.mark.parametrize(("query", "text"), [("card", "Where is my car?"), ("car", "I lost my card"), ("кот", "код")])
def test_other_languages_stems_do_not_blur_english_or_russian(query, text):
    assert not finds(query, index_terms(text))


def test_spans_are_those_of_the_text_as_written():
    text = "Die ﬁnalen BESTELLUNGEN sind in der Straße"
    assert [text[start:end] for start, end in matching_spans(text, "Bestellung strasse")] == ["BESTELLUNGEN", "Straße"]


def test_any_words_of_a_text_find_it_in_new_and_older_stores():
    chance = random.Random(1)
    words = [word for text, _ in FORMS.values() for word in text.split() if stems(word)] + ["注文", "1042", "İade"]
    for _ in range(200):
        text = chance.sample(words, chance.randint(1, 8))
        query = " ".join(chance.sample(text, min(2, len(text))))
        assert finds(query, index_terms(" ".join(text)))
        assert finds(query, stems(" ".join(text)))
