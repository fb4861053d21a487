"""What a spreadsheet leaves in a cell in place of its value."""

import re

# In every language, most errors are capitals between a `#` and a `!` or `?`. The others have to be listed.
_ERROR = re.compile(
    r"#[¡¿]?[^\W\d][\w/. -]{0,30}\s?[!?\uff01\uff1f;]|#[^\W\d]/[^\W\d]|#{3,}"
    r"|#(NV|N\.A\.|SAKNAS|PUUTTUU|YOK|HIÁNYZIK|NEDOSTUPN[ÉÝ]|NENÍ_K_DISPOZICI|GETTING_DATA)"
)
_LIBREOFFICE_ERROR = re.compile(
    r"(Err|Erro|Eroare|Fehler|Fout|Fel|Fejl|Feil|Virhe|Błąd|Chyba|Hiba|Hata|Ошибка|Помилка|エラー|错误|錯誤|오류)"
    r"\s?[:\uff1a]\s?5\d\d"
)
_FORMULA = re.compile(r'=(".*|[^\W\d][\w.]*\(.*\)|\$?[A-Z]{1,3}\$?\d+([-+*/&].*)?)', re.DOTALL)
# A spreadsheet hides it when it is typed, and some exports add it. But '08 may also be a year.
_AFTER_AN_APOSTROPHE = re.compile(r"'([-+=@].*[^']|\d[\d\s.,/:-]*)", re.DOTALL)
_DITTO_MARKS = ('"', "''", "\u201c", "\u201d", "\u201e", "\u3003", '-"-')


def refuse_artefact(text: str) -> None:
    """Raises ValueError with the value and the fix."""
    if (_ERROR.fullmatch(text) and text == text.upper()) or _LIBREOFFICE_ERROR.fullmatch(text):
        fault = "is a spreadsheet's error; correct the cell"
    elif _FORMULA.fullmatch(text):
        fault = "is a formula; save the sheet with its values"
    elif _AFTER_AN_APOSTROPHE.fullmatch(text):
        fault = "has the apostrophe that marks text in a spreadsheet; remove the apostrophe"
    elif text in _DITTO_MARKS:
        fault = "is a ditto mark; write the value out"
    else:
        return
    raise ValueError(f'{text!r:.60} {fault}, or write ="..." around text that is meant so')
