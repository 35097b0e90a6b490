"""WhatsApp's own words in common languages, for what the structure of an export does not show."""

import re
from functools import lru_cache

MARKS = "\u200e\u200f"
INVISIBLE = MARKS + "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\u061c\ufeff"
_NO_INVISIBLES = dict.fromkeys(map(ord, INVISIBLE))
_FILLER = re.compile(rf"[\s.,،。!{INVISIBLE}]")


def visible(text: str) -> str:
    return text.translate(_NO_INVISIBLES).strip()


def squeeze(text: str) -> str:
    """Phrases are compared without case, spaces and punctuation, which change between releases."""
    return _FILLER.sub("", text).casefold().replace("ё", "е")


def _phrases(text: str) -> frozenset[str]:
    return frozenset(squeeze(phrase) for phrase in text.split("|"))


def _stems(text: str) -> re.Pattern[str]:
    return re.compile("|".join(stem.strip() for stem in text.split("|")), re.IGNORECASE)


# Each part of the day, by the first of the twelve hours that it can stand for.
_PERIODS = {
    0: _phrases("""AM | vorm. | morgens | vormittags | fm | de. | dop. | ap. | ÖÖ | π.μ. | ДП | утра
        | SA | PG | ص | صباحًا | ق.ظ. | قبل‌ازظهر | לפנה״צ | 上午 | 凌晨 | 清晨 | 早上 | 午前 | 오전
        | 새벽 | पूर्वाह्न | सुबह | pagi | in the morning | midnight | da manhã | da madrugada
        | de la mañana | de la madrugada | meia-noite"""),
    10: _phrases("noon | mittags | 中午 | दोपहर | siang | meio-dia | del mediodía | ظهرًا"),
    12: _phrases("""PM | nachm. | nachmittags | abends | em | du. | odp. | ip. | ÖS | μ.μ. | ПП | дня
        | вечера | CH | PTG | م | مساءً | ب.ظ. | بعدازظهر | אחה״צ | 下午 | 傍晚 | 晚上 | 午後 | 오후
        | 저녁 | अपराह्न | शाम | sore | in the afternoon | in the evening | da tarde | de la tarde"""),
    18: _phrases("at night | nachts | ночи | रात | 밤 | malam | da noite | de la noche | ليلاً"),
}


@lru_cache(maxsize=256)
def first_hour_of(period: str) -> int | None:
    """`period` is squeezed, and may begin with the locale's word for "at"."""
    for candidate in (period, re.sub("^(at|um|às|à|alas|日)", "", period)):
        for hour, phrases in _PERIODS.items():
            if candidate in phrases:
                return hour
    return None


OWN_DELETED = _phrases("""You deleted this message | Du hast diese Nachricht gelöscht
    | Eliminaste este mensaje | Apagou esta mensagem | Você apagou esta mensagem
    | Você apagou essa mensagem | Vous avez supprimé ce message | Hai eliminato questo messaggio
    | U hebt dit bericht verwijderd | Je hebt dit bericht verwijderd | Вы удалили данное сообщение
    | Вы удалили это сообщение | Ви видалили це повідомлення | Bu mesajı sildiniz
    | Usunąłeś(-aś) tę wiadomość | Anda menghapus pesan ini | أنت حذفت هذه الرسالة
    | لقد حذفت هذه الرسالة | מחקת את ההודעה הזו | आपने यह मैसेज डिलीट किया | 你删除了这条消息
    | 你已刪除此訊息 | このメッセージを削除しました | Du raderade detta meddelande
    | Poistit tämän viestin""")

NOT_MESSAGES = OWN_DELETED | _phrases("""This message was deleted | Diese Nachricht wurde gelöscht
    | Se eliminó este mensaje | Este mensaje fue eliminado | Esta mensagem foi apagada
    | Essa mensagem foi apagada | Mensagem apagada | Ce message a été supprimé
    | Questo messaggio è stato eliminato | Dit bericht is verwijderd | Данное сообщение удалено
    | Это сообщение удалено | Це повідомлення видалено | Bu mesaj silindi
    | Ta wiadomość została usunięta | Pesan ini telah dihapus | Pesan ini dihapus | تم حذف هذه الرسالة
    | הודעה זו נמחקה | यह मैसेज डिलीट कर दिया गया है | 这条消息已被删除 | 此訊息已刪除
    | このメッセージは削除されました | 삭제된 메시지입니다 | Detta meddelande raderades
    | Tämä viesti poistettiin | Waiting for this message | <album message>
    | Missed voice call | Missed video call
    | Missed group voice call | Missed group video call | Verpasster Sprachanruf
    | Verpasster Videoanruf | Llamada perdida | Llamada de voz perdida | Videollamada perdida
    | Chamada de voz perdida | Chamada de vídeo perdida | Ligação de voz perdida
    | Ligação de vídeo perdida | Appel vocal manqué | Appel vidéo manqué | Chiamata vocale persa
    | Videochiamata persa | Gemiste spraakoproep | Gemiste video-oproep | Пропущенный аудиозвонок
    | Пропущенный видеозвонок | Пропущений аудіодзвінок | Пропущений відеодзвінок
    | Cevapsız sesli arama | Cevapsız görüntülü arama | Nieodebrane połączenie głosowe
    | Nieodebrane połączenie wideo | Panggilan suara tak terjawab | Panggilan video tak terjawab
    | مكالمة صوتية فائتة | مكالمة فيديو فائتة | 未接语音通话 | 未接视频通话""")

YOU = _phrases("You | Me | Du | Tú | Você | Vous | Jij | Вы | Я | Ви | Siz | Anda | أنت | 你 | あなた")

ENCRYPTED = _stems("""end-to-end | Ende-zu-Ende | extremo a extremo | pont[ao] a pont[ao]
    | bout en bout | сквозным шифр | наскрізним шифр | uçtan uca | بين الطرفين | 端到端""")
TAP_HINT = re.compile(r"\. Tap (to change|to learn more|for more info)\.$")
EDITED = _stems(r"""\bedit | diedit | bearbeitet | modifi | bewerkt | изменен | редакт | редагов | змінен
    | düzenle | edytow | redigera | muokat | upraven | تعديل | נערכה | एडिट | बदलाव | 编辑 | 編輯
    | 編集 | 수정 | 편집""")
ATTACHED = _stems("""attach | angehängt | anhang | adjunt | anex | joint | allegat | bijge | bijlage
    | добавлен | прикреплен | вложен | додано | dosya ekli | załącz | terlampir | bifoga | liit | مرفق
    | מצורף | अटैच | 附件 | 添付""")
OMITTED = _stems("""omitted | weggelassen | ausgelassen | omitid[ao] | ocultad[ao] | não revelad[ao]
    | absente? | omise? | omess[ao] | weggelaten | отсутствует | не добавлен | dahil edilmedi
    | tidak disertakan""")
LOCATION = _stems("""location | standort | ubicación | localização | localisation | posizione | locatie
    | геоданн | местополож | геопозиц | місцезнаходж | konum | lokasi | lokalizacj | موقع | מיקום | 位置""")

# In this order: "GIF image" is no photo, and a sticker is no file.
MEDIA = {
    "GIF": _stems("gif"),
    "sticker": _stems("""sticker | figurinha | autocollant | стикер | наліпк | çıkartma | stiker
        | naklejk | ملصق | 贴图 | 貼圖 | ステッカー"""),
    "contact": _stems("conta[ct] | kontak | контакт | kişi | جهة اتصال | 联系人 | 連絡先"),
    "document": _stems("""do[ck]ument | dokumen | документ | belge | مستند | מסמך | 文档 | 文件 | 文書
        | 문서"""),
    "voice": _stems("""[aá]udio | v[ií]d[eé]o | wideo | voice | аудио | видео | аудіо | відео | ^ses
        | ljud | ääni | صوت | فيديو | שמע | סרטון | 音频 | 视频 | 音訊 | 影片 | 音声 | 動画 | ビデオ
        | 오디오 | 동영상"""),
    "image": _stems("""imag | immagin | photo | foto | bild | afbeelding | изображ | зображ | фото
        | görüntü | gambar | zdjęci | obraz | kuva | صورة | תמונה | 图像 | 图片 | 照片 | 圖片 | 画像
        | 이미지 | 사진"""),
}
