"""The names that servers, synchronisers and exports give to folders, in several languages."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

INBOX, TOPIC, ARCHIVE, JUNK, TRASH, SENT, DRAFTS = ROLES = (
    "inbox",
    "topic",
    "archive",
    "junk",
    "trash",
    "sent",
    "drafts",
)
_STARRED = (
    "starred, markiert, suivis, messages suivis, destacados, destacado, speciali, com estrela, met ster, "
    "stjärnmärkt, oznaczone gwiazdką, помеченные, 已加星标, スター付き, 별표편지함"
)
STARRED_NAMES = frozenset(_STARRED.split(", "))

_NAMES = {
    JUNK: "junk, spam, junk e-mail, junk email, junk mail, junk-e-mail, bulk mail, spamverdacht, "
    "courrier indésirable, indésirables, pourriel, pourriels, correo no deseado, posta indesiderata, "
    "lixo eletrônico, ongewenste e-mail, skräppost, søppelpost, uønsket mail, roskaposti, "
    "nevyžádaná pošta, wiadomości-śmieci, спам, нежелательная почта, ανεπιθύμητα, ספאם, 垃圾邮件, 垃圾郵件, "
    "迷惑メール, 스팸, 스팸함",
    TRASH: "trash, bin, deleted, deleted items, deleted messages, papierkorb, gelöschte elemente, "
    "gelöschte objekte, corbeille, éléments supprimés, papelera, elementos eliminados, cestino, "
    "posta eliminata, lixeira, lixo, caixote do lixo, itens excluídos, prullenbak, verwijderde items, "
    "papperskorg, papperskorgen, papirkurv, roskakori, kosz, koš, kuka, çöp kutusu, корзина, удаленные, "
    "кошик, κάδος απορριμμάτων, אשפה, المهملات, 已删除, 已删除邮件, 垃圾桶, ゴミ箱, 휴지통",
    SENT: "sent, sent items, sent mail, sent-mail, sent messages, gesendet, gesendete elemente, "
    "gesendete objekte, envoyé, envoyés, éléments envoyés, messages envoyés, enviado, enviados, "
    "elementos enviados, itens enviados, e-mails enviados, correio enviado, posta inviata, inviati, "
    "verzonden, verzonden items, verzonden berichten, skickat, sendt, sendte mails, lähetetyt, wysłane, "
    "odeslané, odeslaná pošta, gönderilmiş postalar, отправленные, надіслані, 已发送, 已发邮件, 寄件備份, "
    "送信済み, 送信済みメール, 보낸편지함",
    DRAFTS: "drafts, draft, templates, outbox, unsent messages, entwürfe, entwurf, brouillons, brouillon, "
    "borradores, borrador, bozze, rascunhos, concepten, utkast, kladder, luonnokset, wersje robocze, "
    "koncepty, taslaklar, черновики, чернетки, 草稿, 草稿箱, 下書き, 임시보관함",
    ARCHIVE: "archive, archives, all mail, archiv, alle nachrichten, tous les messages, archivo, archivio, "
    "tutti i messaggi, arquivo, todos os e-mails, archief, alle e-mail, архив, вся почта, 所有邮件, "
    "すべてのメール, 전체보관함",
}
_ROLE_OF_NAME = {name.casefold(): role for role, names in _NAMES.items() for name in names.split(", ")}
_GMAIL = re.compile(r"(?i)\[(?:gmail|google ?mail)\]")
_SHARED = re.compile(r"#.+|(?:public|shared)(?:[ -]folders)?|other users|öffentliche ordner")
_NOT_JUNK = re.compile(
    r"\b(?:(?:not?|non|kein|nicht|pas|niet|geen|não|не)[ _-]?(?:spam|junk|спам)?|ham|good|legit\w*|"
    r"false[ _-]?pos\w*|rescued?|keep|safe|whitelist\w*)\b"
)
_CONTAINER_SUFFIX = re.compile(r"(?i)(\.(mbox|mbx|sbd))?(\.gz)?$")


def folded(name: str) -> str:
    """Apple's file systems keep accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def special_role(name: str) -> str | None:
    """Return the role that one level's name stands for, if any."""
    return INBOX if folded(name) == "inbox" else _ROLE_OF_NAME.get(folded(name))


def is_gmails(name: str) -> bool:
    return _GMAIL.search(name) is not None


def role_of_name(levels: Sequence[str]) -> str:
    """A subfolder has its top folder's role. A list about spam, filed under Lists, is a topic.

    >>> [role_of_name(name.split("/")) for name in ("INBOX", "INBOX/Spam", "Trash/Work", "Lists/spam")]
    ['inbox', 'junk', 'trash', 'topic']
    """
    below = [level for level in map(folded, levels) if level != "inbox" and not _GMAIL.fullmatch(level)]
    if not below:
        return INBOX
    if len(levels) > 1 and _SHARED.fullmatch(folded(levels[0])):
        return shared_role(role_of_name(levels[-1:]))
    # Gmail's other folders are searches, or a Trash in a language that is not listed. Neither may teach.
    role = _ROLE_OF_NAME.get(below[0], TRASH if is_gmails(levels[0]) else TOPIC)
    return ARCHIVE if role == JUNK and any(map(_NOT_JUNK.search, below[1:])) else role


def shared_role(role: str) -> str:
    """Nothing is filed in a folder that others use, and what they junk or send is not the user's word."""
    return ARCHIVE if role in (INBOX, TOPIC, ARCHIVE) else TRASH


def levels_on_disk(name: str) -> list[str]:
    """Return the levels of a folder that one file name holds, as in `.Lists.python` or `[Gmail].Spam`."""
    if "&" in name and name.isascii():
        from imapclient import imap_utf7  # Dovecot and OfflineIMAP spell a folder as it is on the wire.

        with suppress(ValueError):
            if (decoded := imap_utf7.decode(name.encode())) and imap_utf7.encode(decoded) == name.encode():
                name = decoded
    name = _CONTAINER_SUFFIX.sub("", name, count=1)
    if (gmail := _GMAIL.match(name)) and (rest := name[gmail.end() + 1 :]):  # Any separator may follow.
        return [gmail[0], *rest.split(".")]
    levels = name.lstrip(".").split(".")
    return levels if name.startswith(".") or special_role(levels[0]) in (INBOX, TRASH) else [name]
