"""The words of a question that are worth looking for."""

import re

from midrun.memory.languages import COMMON_WORDS, LANGUAGES, likely_languages
from midrun.memory.words import words_of

QUERY_CHARS = 2000
MAX_KEY_WORDS = 64

_PLEASANTRIES = """hello there, hello, hi there, hi, hey there, hey, good morning, good afternoon, good evening,
    how are you, thank you very much, thank you so much, thank you, thanks a lot, thanks so much, many thanks, thanks,
    thx, please, ok, okay, yes, great, perfect, got it, goodbye, bye, have a nice day,
    здравствуйте, привет, добрый день, добрый вечер, доброе утро, большое спасибо, спасибо большое, спасибо, благодарю,
    пожалуйста, да, ок, хорошо, понятно, отлично, до свидания, добрий день, привіт, дякую,
    hola, buenos días, buenas tardes, buenas noches, muchas gracias, gracias, por favor, adiós,
    hallo, guten tag, guten morgen, guten abend, vielen dank, danke schön, danke, bitte, tschüss,
    bonjour, bonsoir, salut, merci beaucoup, merci, au revoir, ciao, buongiorno, buonasera, grazie mille, grazie,
    olá, oi, bom dia, boa tarde, boa noite, obrigado, obrigada, bedankt, dank je, dzień dobry, cześć, dziękuję,
    merhaba, teşekkürler, teşekkür ederim, hej, مرحبا, شكرا, नमस्ते, धन्यवाद, 你好, 谢谢, こんにちは, ありがとう"""
_PLEASANTRY = re.compile(rf"(?<!\S)(?:{'|'.join(' '.join(words_of(each)) for each in _PLEASANTRIES.split(','))})(?!\S)")


def asked_words(query: str) -> list[str]:
    """Without greetings and thanks. A message that has no others asks nothing."""
    return _PLEASANTRY.sub("", " ".join(words_of(query[:QUERY_CHARS]))).split()


def key_words(query: str) -> list[str]:
    """Also without the words that every text of the language has."""
    words = dict.fromkeys(asked_words(query))
    likely = likely_languages(words)
    # Where the language is open, its words could be any other's: a "van" or a "den" is not always a little word.
    languages = {"english", "russian"} if likely == LANGUAGES or "english" in likely else likely
    common = frozenset[str]().union(*(COMMON_WORDS.get(language, ()) for language in languages))
    return [word for word in words if word not in common][:MAX_KEY_WORDS]
