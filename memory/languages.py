"""Which stemmers may fit a text, by its alphabet and its commonest words.

A statistical detector would take a second and 80 MB to load in every process, and still guess at a short message.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

# By the name of the language's stemmer. After the bar come the letters that hint at it.
_CLUES = {
    "english": """a about am an and any are as at be been but by can could d did do does for from get had has have how
        i if in is it its just know like ll m many me much my need no not of on or our re s should so t tell that the
        their them there they this to us ve want was we were what when where which who why will with would you your
        |""",
    "russian": """а без бы был быть в вам вас ваш ваша ваши во вот все вы где да для до его ее если есть же за и из
        или их к как какая какие какой когда кто ли меня мне мной могу может можно мой моя мы на надо нам не нет но
        нужно о об он она они от по подскажите при про с скажите сколько со так то у уже хочу чем что чтобы это я |
        ыэёщяй""",
    "basque": "bat baina da dago dira du dut edo ere eta ez hau nahi ni nire noiz nola non zer zure |",
    "catalan": "a al amb aquest com d de del el els en es és i l la les meu meva no on per puc que què un una | àçèòï",
    "czech": "a ale by co do jak je jsem jsou k kde kdy má mi moje můj na ne o pro s se to v z za že | ěřůčšžý",
    "danish": "af at de den der det du en er et for har hvad hvor i ikke jeg kan med min mine og på som til vi | æøå",
    "dutch": "aan dat de die een en er het hoe ik in is je kan met mijn naar niet of op te u van voor waar wat zijn |",
    "esperanto": "al ĉu de en estas kaj kie kiel kio kun la mi mia miaj ne ni por vi | ĉĝĥĵŝŭ",
    "estonian": "aga ei et ja ka kas kui kuidas kus ma minu mis mu oli on see te või | õäöü",
    "finnish": "ei en että ja jos kuinka kun minun minä missä miten mitä mutta ole olen on onko ovat se tai voi | äö",
    "french": """à a au avec c ce comment d dans de des du elle en est et il j je l la le les ma me mes mon n ne nous
        on ou où par pas pour qu que quel qui s se sont sur un une votre vous | àçèéêôùœ""",
    "german": """am an auf bei das dem den der die ein eine einen es für habe haben hat ich ihr im in ist kann mein
        meine mit nicht oder sie sind so und von wann was wie wir wird wo zu | äöü""",
    "hungarian": "a az de egy el én és ez ha hogy hol is már meg mi mikor nem vagy van volt | őűáéöü",
    "indonesian": """ada akan anda apa bagaimana belum bisa dan dari dengan di ini itu ke mana saya sudah tidak untuk
        yang |""",
    "irish": "a ach ag agus an ar atá cá cad conas do go i is le mé mo na ní níl sé tá | áéíóú",
    "italian": """a al che ci come con da dei del della di dove e è gli ha ho i il in l la le lo ma me mi mia miei mio
        no non per posso si sono un una | àèìòù""",
    "lithuanian": "ar aš bet į ir iš kad kada kaip kas kur man mano ne o su tai yra | ėįųūąęčšž",
    "norwegian": "at av de den det du en er et for har hva hvor i ikke jeg kan med min mine og på som til vi å | æøå",
    "polish": "a ale co czy do gdzie i jak jest kiedy mi moje mój na nie o od są się to w z za że | łńśźżąęć",
    "portuguese": """a ao as com como da de do dos e é em está eu me meu meus minha na não no o onde os para por posso
        que se um uma você | ãõçêôáéíóú""",
    "romanian": "a am are ca care ce cu cum de din este în la mea meu mele nu o pe pentru să sunt și un unde | ășțîâşţ",
    "serbian": """a ali da do gde gdje i je kada kako li mi moj moja moje na ne od sa sam se su šta to u za а али да
        где до и је када како ли ми мој моја на не од са сам се су шта то у за | đćčšžђћџјљњ""",
    "sesotho": "a ba e ea empa ha ho hore ka kae ke la le li mme na ne o re sa se tsa ya |",
    "spanish": """a al como cómo con cuál cuánto de del donde dónde el en es está están la las lo los me mi mis no o
        para por puedo que qué se si su un una y | ñáéíóú""",
    "swedish": """att av de den det du en ett för har hur i inte jag kan med min mina och på som till vad var vi är |
        åäö""",
    "turkish": "ama ben benim bir bu da de değil için ile mi mı mu nasıl ne nerede o var ve veya yok | ğışçöü",
}
COMMON_WORDS = {language: frozenset(clues.partition("|")[0].split()) for language, clues in _CLUES.items()}
_LETTERS = {language: frozenset(clues.partition("|")[2].strip()) for language, clues in _CLUES.items()}

_BY_ALPHABET = {
    "[a-zà-ɏ]": frozenset(_CLUES) - {"russian"},
    "[а-џ]": frozenset({"russian", "serbian"}),
    "[ά-ώ]": frozenset({"greek"}),
    "[ա-և]": frozenset({"armenian"}),
    "[\u05d0-\u05f2]": frozenset({"yiddish"}),
    "[\u0620-\u06d3]": frozenset({"arabic", "persian"}),
    "[\u0900-\u097f]": frozenset({"hindi", "nepali"}),
    "[\u0b80-\u0bff]": frozenset({"tamil"}),
}
LANGUAGES = frozenset[str]().union(*_BY_ALPHABET.values())


def written_like(word: str) -> frozenset[str]:
    """The languages of a lower-case word's alphabet."""
    return next((each for alphabet, each in _BY_ALPHABET.items() if re.search(alphabet, word)), frozenset())


def likely_languages(words: Iterable[str]) -> frozenset[str]:
    """Those that the text does not speak against: all of them, where it gives too little away."""
    distinct = set(words)
    letters = set("".join(distinct))
    clues = Counter({each: len(distinct & COMMON_WORDS[each]) + len(letters & _LETTERS[each]) for each in _CLUES})
    best = max(clues.values())
    # One clue is easily chance, but most short messages in English or Russian have no more.
    if best < 2 and not (clues["russian"] or (clues["english"] and all(map(str.isascii, letters)))):
        return LANGUAGES
    return _all_but(tuple(each for each, count in clues.items() if 3 * count < 2 * best))


@lru_cache(maxsize=1000)
def _all_but(languages: tuple[str, ...]) -> frozenset[str]:
    """The same object each time, which a cache of stems compares far sooner than an equal one."""
    return LANGUAGES.difference(languages)
