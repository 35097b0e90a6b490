"""What midrun itself says to a sender, in the sender's language."""

from collections.abc import Mapping

from midrun.memory.values import Message
from midrun.memory.words import is_cyrillic

DEFAULTS = {
    "en": {
        "welcome": "Hello! Send me text, voice notes, photos or documents. /stop interrupts me, /new starts afresh.",
        "stopped": "Stopped.",
        "fresh": "Starting afresh.",
        "failed": "Sorry, I could not answer just now. Your message is saved; please try again in a moment.",
        "delayed": "Your message is saved. I am having technical trouble, and will answer as soon as it is over.",
        "left_for_person": "Your message is saved, and a person will answer it.",
        "not_allowed": "This bot is private. To get access, give its owner your id: {id}",
        "not_accepted": "Sorry, I cannot take messages from this chat: I am not set up for it.",
        "too_large": "That file is larger than {limit} MB, so I cannot open it.",
        "too_many": "Too many of your messages are waiting. Please send the latest ones again in a while.",
        "menu_stop": "Stop the answer in progress",
        "menu_new": "Start afresh",
        "found": "From “{title}”:",
        "received": "I received:",
        "voice": "a voice note",
        "video": "a video",
        "image": "an image",
        "document": "a document",
        "file": "a file",
        "nothing_heard": "nothing heard",
        "unreadable": "could not be read",
        "automatic": "(Automatic reply by the built-in responder, without a language model.)",
        "waiting": "{title} is waiting for a person: {reason}",
        "still_waiting": "{title} has been waiting for {minutes} min: {reason}",
        "outage": "{dependency} needs attention, and work is waiting for it: {reason}",
    },
    "ru": {
        "welcome": "Здравствуйте! Присылайте текст, голосовые, фото и файлы. /stop прервёт меня, /new начнёт заново.",
        "stopped": "Остановлено.",
        "fresh": "Начинаем заново.",
        "failed": "Извините, сейчас ответить не получилось. Сообщение сохранено; попробуйте чуть позже.",
        "delayed": "Сообщение сохранено. У меня технический сбой; отвечу, как только он закончится.",
        "left_for_person": "Сообщение сохранено, вам ответит сотрудник.",
        "not_allowed": "Это закрытый бот. Чтобы получить доступ, сообщите владельцу ваш id: {id}",
        "not_accepted": "Извините, я не настроен принимать сообщения из этого чата.",
        "too_large": "Файл больше {limit} МБ, я не могу его открыть.",
        "too_many": "Слишком много ваших сообщений ждёт ответа. Отправьте последние ещё раз чуть позже.",
        "menu_stop": "Остановить ответ",
        "menu_new": "Начать заново",
        "found": "Из раздела «{title}»:",
        "received": "Получено:",
        "voice": "голосовое сообщение",
        "video": "видео",
        "image": "изображение",
        "document": "документ",
        "file": "файл",
        "nothing_heard": "речь не слышна",
        "unreadable": "не удалось прочитать",
        "automatic": "(Автоматический ответ встроенного ответчика, без языковой модели.)",
        "waiting": "{title} ждёт сотрудника: {reason}",
        "still_waiting": "{title} ждёт уже {minutes} мин: {reason}",
        "outage": "{dependency} требует внимания, работа ждёт: {reason}",
    },
}


class Notices:
    def __init__(self, reworded: Mapping[str, Mapping[str, str]] | None = None) -> None:
        reworded = reworded or {}
        self._texts = {code: {**DEFAULTS.get(code, {}), **reworded.get(code, {})} for code in {*DEFAULTS, *reworded}}

    def get(self, name: str, language: str | None, **values: object) -> str:
        code = (language or "en").lower().partition("-")[0]
        text = self._texts.get(code, {}).get(name) or self._texts["en"][name]
        return text.format(**values)

    def in_every_language(self, name: str, **values: object) -> set[str]:
        return {self.get(name, code, **values) for code in self._texts}


def language_of(message: Message | None) -> str | None:
    if message is None:
        return None
    return language_for(message.item.text, message.content.language or message.item.sender.language)


def language_for(text: str, stated: str | None) -> str | None:
    """Many who write in Russian keep their app in English."""
    return "ru" if is_cyrillic(text) and (stated or "en").startswith("en") else stated
