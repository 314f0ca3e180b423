"""Recognises columns of personal data and secrets, whose values are never kept."""

import re
from collections.abc import Iterable

from nl2sql_catalog.schema import Column
from nl2sql_catalog.words import split_words

_PERSONAL_NAME = re.compile(
    r"""\b(
        e\ ?mails? | mail | (tele|cell)?phones? | mobile | fax | tel
      | ssn | sin | nino | social\ security | passport | (national|tax|vat)\ (id|number|no)
      | (ni|nhs|lic|licen[cs]e|insurance)\ (number|no|num) | next\ of\ kin | nok
      | (signed|received|collected)\ by$ | (mgr|manager|consignee|recipient|signatory)(\ name)?$
      | (drivers?|driving)\ licen[cs]e | iban | bic | swift | pan | cvv | cvc | pin
      | (card|account|routing)\ (number|no|num) | credit\ card
      | pass(word|wd|phrase)? | pwd | secrets? | tokens? | salt | hash | digest | otp | cookie
      | (api|private|access|encryption)\ ?key | credentials? | encrypted
      | (first|last|middle|given|family|full|maiden|nick|user|sur|fore|[fl])\ ?name | login
      | address | addr | street | zip(code)? | post(al)?\ ?code | ip
      | dob | born | birth\ ?(date|day)? | diagnosis | religion | ethnicity
    )\b""",
    re.VERBOSE,
)
_PEOPLE = re.compile(
    r"\b(people|(person|user|customer|client|employee|staff|patient|member|contact|student)s?)\b"
)
_OTHER_PEOPLE = re.compile(
    r"""\b(doctor|physician|nurse|teacher|instructor|driver|agent|rep|owner|manager|worker|guest
    |passenger|applicant|candidate|lead|tenant|resident|donor|volunteer|subscriber|buyer)s?$""",
    re.VERBOSE,
)
_SETTINGS = re.compile(r"\b(settings?|config|configs|configurations?|preferences?|env)\b")
_PERSONAL_CONTENT = re.compile(
    r"""[\w.+-]@[\w-]+\.\w                                  # e-mail address
      | \b\d{3}-\d{2}-\d{4}\b                               # social security number
      | \b(\d[ -]?){12,18}\d\b                              # payment card
      | \b[A-Z]{2}\d{2}(\ ?[A-Z0-9]{4}){3,}                 # IBAN
      | \+\d[\d\ ().-]{8,}\d | \b\d{3}\)?[\ .-]\d{3}[\ .-]\d{4}\b   # telephone number
      | \b\d{1,3}(\.\d{1,3}){3}\b                           # IP address
      | ^\$\w+\$ | \b[0-9a-fA-F]{32,}\b | \beyJ[\w-]{16}    # password hash, key or token
    """,
    re.VERBOSE,
)


def is_personal_name(table: str, column: str) -> bool:
    words = " ".join("name" if word == "nm" else word for word in split_words(column))
    if is_value_name(column) and _SETTINGS.search(" ".join(split_words(table))):
        return True
    if words == "name":
        return names_people(table)
    return bool(_PERSONAL_NAME.search(words) or (words.endswith(" name") and _PEOPLE.search(words)))


def has_personal_content(values: Iterable[str]) -> bool:
    return any(_PERSONAL_CONTENT.search(value) for value in values)


def names_people(name: str) -> bool:
    return bool(_PEOPLE.search(" ".join(split_words(name))))


def may_name_people(table: str) -> bool:
    """A wider test than `names_people`, for lists of names that no question has asked for."""
    return names_people(table) or bool(_OTHER_PEOPLE.search(" ".join(split_words(table))))


def is_value_name(name: str) -> bool:
    """True for the second half of a pair of a name and a value."""
    return split_words(name)[-1:] in (["value"], ["val"])


def is_value_column(column: Column) -> bool:
    """True for a column that may be such a half, which a number such as order_value is not."""
    return is_value_name(column.name) and (column.is_text or len(split_words(column.name)) == 1)


def is_key_name(name: str) -> bool:
    """True for the first half of such a pair."""
    return split_words(name)[-1:] in (["name"], ["key"], ["setting"], ["option"], ["attribute"])


def has_personal_names(names: Iterable[str]) -> bool:
    """True if one of the names in such pairs, as smtp_password, makes the values personal."""
    return any(is_personal_name("", name) for name in names)
