"""One spelling for each symbol."""

import re
import unicodedata

PADDING = " \t\r\n\"'=`\u200b\ufeff"
_SYMBOL = re.compile(r"[\w^][\w.&^=:+$!-]{0,39}")
_SEPARATORS = re.compile(r"[-./_\s]+")
# Yahoo's suffixes for exchanges. They keep their dot, where a share class takes a dash.
_EXCHANGES = re.compile(
    "AS|AT|AX|BA|BD|BK|BO|BR|CO|DE|F|HE|HK|IR|IS|JK|JO|KL|KQ|KS|L|LS|MC|ME|MI|MX|NS|NZ|OL|PA|SA|"
    "SI|SN|SS|ST|SW|SZ|T|TA|TO|TW|TWO|UK|VI|WA"
)
_FILE_WORDS = re.compile(
    r"(?i)adjusted|d|daily|data|eod|historical|history|ohlcv?|prices?|quotes|stock|us|\(\d+\)|"
    r"(19|20)\d\d(-?\d\d){0,2}"
)
_WORD = re.compile(r"(?i)[a-z]{5,}|\(.*")


def is_symbol(text: str) -> bool:
    """Whether it can name an asset and a file: no path, and nothing that starts a formula."""
    return bool(_SYMBOL.fullmatch(text))


def normalise_symbol(symbol: object) -> str:
    """BRK-B for brk.b, BRK/B or 'BRK B'; AAPL for AAPL.US; VOD.L as it is; '' for #N/A."""
    text = unicodedata.normalize("NFKC", str(symbol)).strip(PADDING).upper()
    if text in ("#N/A", "N/A", "#REF!", "#VALUE!", "#NAME?"):
        return ""
    text = re.sub(r"^(\d+)\.0$", r"\1", text).removesuffix(".US")
    # A numeric id after a spreadsheet has grouped its digits.
    text = re.sub(r"^(\d{1,3})[,. '](\d{3})$", r"\1\2", text)
    parts = [part for part in _SEPARATORS.split(text) if part]
    if len(parts) > 1 and _EXCHANGES.fullmatch(parts[-1]):
        return f"{'-'.join(parts[:-1])}.{parts[-1]}"
    return "-".join(parts)


def symbol_from_file_name(stem: str) -> str:
    """AAPL for aapl_us_d, AAPL_data or daily_adjusted_AAPL."""
    words = re.split(r"[_\s]+", re.sub(r"(?i)_us_d$", "", stem))
    while len(words) > 1 and _FILE_WORDS.fullmatch(words[0]) and _WORD.match(words[0]):
        words.pop(0)
    # A lone D after a symbol is a share class as often as it means daily.
    rest = [word for word in words[1:] if word == "D" or not _FILE_WORDS.fullmatch(word)]
    return normalise_symbol("-".join([words[0], *rest]))
