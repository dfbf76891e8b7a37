"""What a column's name implies about its direction and its scale, in English and Vietnamese."""

import re
from dataclasses import dataclass
from functools import lru_cache

from loandesk.inputs.column_names import normalize_words
from loandesk.inputs.columns import MonotonicTrend


@dataclass(frozen=True)
class ImpliedDirection:
    trend: MonotonicTrend
    # True if no lender would accept the opposite trend, whatever the data show.
    is_unambiguous: bool

    def reverse(self) -> ImpliedDirection:
        trend: MonotonicTrend = "decreasing" if self.trend == "increasing" else "increasing"
        return ImpliedDirection(trend, self.is_unambiguous)

    def weaken(self) -> ImpliedDirection:
        return ImpliedDirection(self.trend, is_unambiguous=False)


_INCREASING = ImpliedDirection("increasing", is_unambiguous=True)
_DECREASING = ImpliedDirection("decreasing", is_unambiguous=True)
_LIKELY_INCREASING = _INCREASING.weaken()
_LIKELY_DECREASING = _DECREASING.weaken()


def _compile_terms(words: str, stems: str = "") -> re.Pattern[str]:
    """Match `words` as whole words, and `stems` anywhere. A space in either is optional."""
    pattern = rf"\b(?:{words})s?\b" + (f"|{stems}" if stems else "")
    return re.compile(pattern.replace(" ", " ?"))


# Vietnamese is matched without accents. There, "no" is "debt", and "tien" is "money".
_ADVERSE_EVENT = _compile_terms(
    r"late|lates|dpd|dlq|dq|del|dlnq|npl|nsf|ccj|lien|missed|unpaid|bounced|default(ed)?|bad"
    r"|collections?|repo|pub(lic)? rec(ord)?|court|no xau|nhom no|tra cham|cham tra|tre han"
    r"|cham thanh toan|thanh toan (cham|tre)|vo no|pha san|no can chu y",
    r"delinq|delq|derog|arrear|overdue|past due|bankrupt|charged? off|writ(e|ten) off|foreclos"
    r"|judge?ment|repossess|late pay|days late|times late|missed pay|qua han|no xau",
)
_INQUIRY = _compile_terms(
    "n?inq|enq|(hard|credit) (pull|check|search|searche)|tra cuu|truy van|hoi tin",
    "[ie]nquir|num inq|inq last|recent inq",
)
_BURDEN = _compile_terms(
    "dti|dsr|dbr|pti|lti|c?ltv|foir|tdsr|util|debt ratio|debt inc|leverage|gearing"
    "|ty le (no|vay|su dung|tra no)|he so no|don bay",
    "utili[sz]|burden|debt ratio|debt inc|revol util",
)
_INCOME = _compile_terms(
    r"inc|wage|earning|pay slip|(net|gross|take home) pay|(?<!so\s)luong|tn",
    "income|salary|thu nhap|tien luong|muc luong",
)
_RESOURCES = _compile_terms(
    "asset|deposit|equity|wealth|net worth|cash|revenue|sale|turnover|profit|ebit|ebitda|value"
    "|valuation|price|down payment|liquidity|coverage|dscr|(current|quick) ratio|roa|roe|margin"
    "|tai san|tsbd|tsdb|tien gui|doanh thu|loi nhuan|von (tu co|chu so huu)|gia tri|tra truoc",
    "collateral|saving|tiet kiem",
)
_SAVINGS = _compile_terms("net worth", "saving|tiet kiem")
_LIMIT = _compile_terms("limit|lim|han muc|credit line amount|available|open to buy", "creditlimit")
_REQUESTED_AMOUNT = re.compile(
    r"^(loan|amount|amt|amnt|principal|so ?tien|khoan ?vay)( (usd|vnd|eur|trieu|dong))?$"
    r"|\b(loan|credit|funded|financed?|requested|applied|disbursed) ?(amount|amt|amnt|size|sum)\b"
    r"|\b(amount|amt) ?(of )?(loan|credit|requested|financed|applied|borrowed)\b"
    r"|\b(so ?)?tien ?(xin |de ?nghi )?vay\b|\b(gia ?tri|so ?tien) ?khoan ?vay\b|\bmuc ?vay\b"
)
_OBLIGATION = _compile_terms(
    "debt|loan|liability|liabilitie|expense|expenditure|spending|outgoing|rent|emi|annuity|owed"
    "|obligation|outstanding|mortdue|(monthly|loan) payment|revol(ving)? bal(ance)?|bill"
    "|du no|tong no|khoan no|no phai tra|chi phi|chi tieu|tra gop|tra no|vay|nghia vu",
    "install?ment|overdraft|mortgage due",
)
_RATIO_NUMERATOR = _compile_terms("payment|pmt|amount|amt|credit|balance|bal|no|so tien")
_OTHER_RISK = _compile_terms(
    "term|tenor|duration|maturity|(interest|int) rate|apr|pd|dependant|dependent|children"
    "|ky han|thoi han|lai suat|phu thuoc|so con",
    "dependents",
)
_CREDIT_SCORE = _compile_terms(
    "fico|vantage|cibil|(credit|bureau|cic) score|diem (tin dung|cic)", "fico score"
)
_GOOD_CONDUCT = _compile_terms("on time|dung han|repaid|paid off", "(?<!un)satisfactor")
_STABILITY = _compile_terms(
    "yoj|clage|tenure|seniority|emp (length|len|year)|employed|oldest|in file|on (book|file)"
    "|(year|yr|month|time|length)s? (at|in|on|of|with) (current |present )?"
    "(job|work|employer|employment|address|residence|business|bank|credit history)"
    "|(employment|job|work|residence|address|history|hist|relationship|business)"
    " (length|len|year|month|duration|time|since)|(credit|account|file|line|business) age"
    "|tham nien|(nam|thang|thoi gian) (lam viec|cong tac|cu tru|hoat dong|quan he)",
    "experience|kinh nghiem",
)
_ELAPSED_TIME = _compile_terms(
    "ago|recency|(age|month|day|year)s? (of|from) (last|latest)|ke tu|tu lan|cach day", "since"
)
_NEGATION = _compile_terms("never|without|non|zero|free|clean|khong|chua")
# Ends where the event starts, so that "non mortgage delinquencies" is not negated.
_EVENT_NEGATION = re.compile(
    r"(never|nvr|without|\bnon|zero|khong|chua) ?((been|any|tung|bi|co|no) ?)*$"
)
_QUALIFIER = _compile_terms(
    "low|below|under|shortfall|prev|previous|prior|past|last|max|avg|average|approved|truoc|cu"
)
_AMBIGUOUS_NEGATION = re.compile(r"\b(no|not)\b(?! ?(of|xau|qua|can|worse))")
_RATIO_SEPARATOR = re.compile(
    r" (?:to|over|per|tren|percent(?:age)?(?: of)?|pct(?: of)?|share of) |to(?=inc|val|asset|lim)"
)
_DERIVED_QUANTITY = _compile_terms(
    "change|delta|diff|growth|trend|volatility|variance|std|rank|grade|band|class|code|type|source"
    "|verified|verification|flag|missing|tax|bien dong|thay doi|xep hang|loai|nguon"
)
_QUANTITY = _compile_terms(
    "n|nb|nbr|num|number|count|cnt|total|time|year|yr|month|mth|day|week|since|length|duration|age"
    "|tenure|amount|amt|rate|ratio|pct|percent|score|rating|size|value|income|experience|seniority"
    "|so(?! huu)|lan|nam|thang|ngay|tuoi|ty le|diem|thoi gian|tham nien|gia tri|thu nhap",
    "^num|^solan",
)
_ORDERED_STATUS = _compile_terms("pay|payment|repayment|bucket|grade|stage|tra no|xep hang")
_NOMINAL = _compile_terms(
    "type|code|category|kind|purpose|reason|job|occupation|profession|industry|sector|region|state"
    "|province|city|district|branch|channel|product|segment|housing|ownership|education|marriage"
    "|(employment|residence|residential|marital|personal) status|other debtor|guarantor type"
    "|ma|loai|muc dich|nghe|nganh|tinh thanh|khu vuc|vung|chi nhanh|kenh|san pham|hoc van"
    "|hinh thuc",
    "purpose|occupation|nghe nghiep",
)

# The first match decides, so that a specific term precedes the general term that it contains.
_DIRECTIONS_BY_PATTERN = (
    (_BURDEN, _DECREASING),
    (_CREDIT_SCORE, _INCREASING),
    (_GOOD_CONDUCT, _LIKELY_INCREASING),
    (_STABILITY, _LIKELY_INCREASING),
    (_LIMIT, _LIKELY_INCREASING),
    (_REQUESTED_AMOUNT, _DECREASING),
    (_OTHER_RISK, _LIKELY_DECREASING),
    (_INCOME, _INCREASING),
    (_SAVINGS, _INCREASING),
    (_OBLIGATION, _LIKELY_DECREASING),
    (_RESOURCES, _LIKELY_INCREASING),
)


@lru_cache(maxsize=4096)
def infer_direction(name: str) -> ImpliedDirection | None:
    """Return the trend of the probability of good that the column `name` implies, or None."""
    words = normalize_words(name.replace("/", " to ").replace("%", " percent "))
    if event := _ADVERSE_EVENT.search(words) or _INQUIRY.search(words):
        direction = _infer_event_direction(words, event.start())
    else:
        direction = _infer_quantity_direction(words)
        direction = direction.weaken() if direction and _QUALIFIER.search(words) else direction
    return direction.weaken() if direction and _DERIVED_QUANTITY.search(words) else direction


def is_ordered_name(name: str) -> bool:
    """Return True if `name` denotes a count, an amount or a delinquency status."""
    words = normalize_words(name)
    if _ADVERSE_EVENT.search(words) or _INQUIRY.search(words):
        return True
    if _QUANTITY.search(words):
        return not re.search(r" (type|source)$|^(loai|nguon) ", words)
    return not _NOMINAL.search(words) and bool(
        _ORDERED_STATUS.search(words) or infer_direction(name)
    )


def is_nominal_name(name: str) -> bool:
    """Return True if `name`, such as 'purpose' or 'region_code', denotes unordered categories."""
    return bool(_NOMINAL.search(normalize_words(name))) and not is_ordered_name(name)


def _infer_event_direction(words: str, event_start: int) -> ImpliedDirection | None:
    if _ELAPSED_TIME.search(words):
        # "Inquiries since January" is a count, and "months since an inquiry" is a duration.
        prefix = _ELAPSED_TIME.split(words)[0]
        is_count = _ADVERSE_EVENT.search(prefix) or _INQUIRY.search(prefix)
        return None if is_count else _INCREASING
    if _EVENT_NEGATION.search(words[:event_start]) or words.endswith(" free"):
        return _INCREASING
    # "No" is a negation, an abbreviation of "number", or Vietnamese for "debt".
    is_ambiguous = _AMBIGUOUS_NEGATION.search(words) or re.search("score|diem|last$", words)
    return _LIKELY_DECREASING if is_ambiguous else _DECREASING


def _infer_quantity_direction(words: str) -> ImpliedDirection | None:
    numerator, *denominators = _RATIO_SEPARATOR.split(words, maxsplit=1)
    if denominators and (denominator := _match_direction(denominators[0])):
        direction = _match_direction(numerator)
        if direction is None and _RATIO_NUMERATOR.search(numerator):
            direction = _LIKELY_DECREASING
        if direction is None:
            return denominator.reverse().weaken()
        if direction.trend == denominator.trend:
            return None
        return ImpliedDirection(direction.trend, is_unambiguous=True)
    if _INCOME.search(words) and not _BURDEN.search(words):
        # Such as "loan_income_ratio" or "income_debt", in which the first term is the numerator.
        other = _OBLIGATION.search(words) or _RATIO_NUMERATOR.search(words)
        income = _INCOME.search(words)
        if income and other and other[0] not in ("amount", "amt", "so tien"):
            return _LIKELY_DECREASING if other.start() < income.start() else _LIKELY_INCREASING
        if re.search(r"\b(ratio|rate|pct|percent|percentage|share|ty ?le)\b", words):
            return None
    direction = _match_direction(numerator if denominators else words)
    if _ELAPSED_TIME.search(words):
        return None if re.search("pay|thanh ?toan", words) else _LIKELY_INCREASING
    return direction.reverse().weaken() if direction and _NEGATION.search(words) else direction


def _match_direction(words: str) -> ImpliedDirection | None:
    matches = (direction for pattern, direction in _DIRECTIONS_BY_PATTERN if pattern.search(words))
    return next(matches, None)
