"""Classification of column names by word patterns, mainly in English and Vietnamese."""

import re
import unicodedata

from loandesk.messages import Message

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")


def _compile_word_pattern(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{alternatives})\b")


# Words that are joined to a short attribute name, as in "custsex" and "racecode".
_PREFIX = "(is|cust|customer|client|app|applicant|coapplicant|borrower|person|owner|user|code)?"
_SUFFIX = "(code|cd|flag|type|group|cat|desc|kh)?"
# Vietnamese is matched without its accents, since exports often drop them.
_PROTECTED_ATTRIBUTE_PATTERNS = {
    "sex": _compile_word_pattern(
        f"{_PREFIX}(sex[eo]?|male|female|gndr){_SUFFIX}|[a-z]*(?<!en)gender[a-z]*|genero|geschlecht"
        "|[a-z]*(gioi ?tinh|danh ?xung|xung ?ho|kelamin|salutation|honorific|pregnan)[a-z]*"
        "|g ?tinh|nam ?nu|ong ba|^(phai|gioi)$|sexual|maternity"
    ),
    "marital status": _compile_word_pattern(
        "[a-z]*(marital|married|marriage|divorced|widowed)[a-z]*|ket ?hon|doc ?than"
        "|e(stado|tat) ?civil|(family|fam|civil|personal|mar) ?stat(us)?"
        "|(tinhtrang|tt)?hon ?nhan(kh)?"
        "|tinh ?trang ?gia ?dinh|tthn(kh)?"
    ),
    "race": _compile_word_pattern(
        f"{_PREFIX}race{_SUFFIX}|racial|raza|caste|tribe|latin[oax]|indigenous|minority"
        "|[a-z]*(ethnic|hispanic|skin ?(colou?r|tone))[a-z]*|(dan|chung|sac) ?toc(kh)?|mau ?da"
    ),
    "religion": _compile_word_pattern("[a-z]*religio[a-z]*|ton ?giao(kh)?|tin ?nguong"),
    "nationality": _compile_word_pattern(
        "[a-z]*(na[tcz]ionali[td]|citizen|immigra)[a-z]*|foreigner|foreign ?(worker|national|born)"
        "|national ?(of|origin)|^national$|(native|birth|origin|home) ?country|birth ?place"
        "|(country|place) ?(of)? ?(origin|birth)|quoc ?tich(kh)?|nguoi nuoc ngoai|que ?quan"
        "|nguyen quan|noi sinh(?! song)"
    ),
    "age": _compile_word_pattern(
        f"[a-z]*birth[a-z]*|{_PREFIX}(dob|yob)|(year)?born(year)?|b(year|day|date)"
        "|(nam|ngay) ?sinh(kh)?(?! (song|hoat))|edad|nacimiento"
    ),
    "public assistance": _compile_word_pattern(
        "(public|social|government|govt?) ?(assist(ance)?|aid|benefits?)[a-z]*|welfare"
        "|food ?stamps?|tro ?cap ?xa ?hoi"
    ),
    "disability": _compile_word_pattern("[a-z]*(disabilit|handicap)[a-z]*|disabled|khuyet ?tat"),
}
_PROTECTED_ATTRIBUTE_LABELS = {
    "sex": Message("protected_attribute_sex"),
    "marital status": Message("protected_attribute_marital_status"),
    "race": Message("protected_attribute_race"),
    "religion": Message("protected_attribute_religion"),
    "nationality": Message("protected_attribute_nationality"),
    "age": Message("protected_attribute_age"),
    "public assistance": Message("protected_attribute_public_assistance"),
    "disability": Message("protected_attribute_disability"),
}
_AGE = _compile_word_pattern(
    f"{_PREFIX}age({_SUFFIX}|band|range|(in)?(years|yrs))|(do ?|nhom)?tuoi(kh|khachhang)?"
)
# Without accents, the Vietnamese words for "fresh" and "irrigated" equal the word for "age".
_AGE_HOMOGRAPH = re.compile("t(ươ|ướ|ưở)i")
_NON_PERSON_AGE = _compile_word_pattern(
    "(account|acct|loan|debt|credit|file|line|trade|tradeline|card|car|vehicle|asset|property"
    "|house|home|building|business|company|firm|job|employment|relationship|address|phone|device"
    "|sim|email|domain|invoice|arrear|collateral|mortgage|oldest|newest|history|bureau|policy)s?"
    "|tuoi (cua )?(no|khoan|tai|xe|nha|nghe|tho|doanh nghiep|cong ty|hop dong|the|thue bao"
    "|tsbd|dn|hd)"
)
_PERSON = _compile_word_pattern(
    "applicant|borrower|holder|owner|age (at|when|of (customer|client))"
)
_ID_SUFFIX = re.compile(r"\bid$")
_PARTY = "(customer|cust|client|member|borrower|applicant|user|person|debtor|obligor|party)"
_LOAN = "(loan|account|acct|acc|contract|agreement|application|appl|app|facility|reference|case)"
_NUMBER = "(id|no|nr|num|nbr|number|code|ref|key)"
_CUSTOMER_ID = _compile_word_pattern(
    f"[a-z]*{_PARTY} ?{_NUMBER}$|id ?{_PARTY}|^({_PARTY}|khach ?hang|kh)$"
    "|(so|ma)?(cif|ssn|cmnd|cmt|cccd|can ?cuoc|sdt)(no)?|(so)?dien ?thoai$|passport|national ?id"
    f"|(phone|mobile) ?{_NUMBER}$|^(phone|mobile|e ?mail)$|(ma|so|ma ?so) ?(khach ?hang|kh)$"
)
_SERIAL = _compile_word_pattern(
    "^(reference|ref|stt|serial|key)$|^(?!.*(days|since|count|age)).*\\bid|[gu]uid|^id[a-z]+$"
    # Any other word that ends in "id", such as "systemloanid", unless it is an English word.
    "|[a-z]+(?<![aiou])(?<!val)(?<!rap)(?<!hybr)(?<!cov)id$"
    f"|[a-z]*({_LOAN}|serial|card) ?{_NUMBER}$"
    "|(ma|so|ma ?so) ?(hop ?dong|hd|hdtd|ho ?so|hs|khoan ?vay|tai ?khoan|tk|khe ?uoc|ku)$"
)
# What many unrelated borrowers have in common.
_SHARED_ENTITY = _compile_word_pattern(
    "[a-z]*(branch|product|officer|agent|dealer|merchant|supplier|manufacturer|employe[er]|store"
    "|shop|bank|channel|campaign|region|state|city|district|province|industry|sector|occupation"
    "|purpose|model|type|category|segment|grade|naics)[a-z]*|sic|chi ?nhanh|cn|pgd|san ?pham|sp"
    "|can ?bo|cbtd|nhan ?vien|nganh|loai|tinh|huyen"
)
_QUANTITY = _compile_word_pattern(
    "[a-z]*(amount|amt|income|salary|balance|limit|value|price|cost|revenue|sales|turnover|asset"
    "|debt(?!or)|payment|principal|saving|deposit|expense|score|total|profit|worth|gross|mileage"
    "|thunhap|sotien|duno|hanmuc|giatri|doanhthu)[a-z]*|loan$|credit$|bal|inc|wages?|pay|paid|rent"
    "|fees?|sum|equity|capital|cash|exposure|collateral|mortgage|liabilit(y|ies)|since|days|count"
    "|usd|vnd|eur|thu nhap|tien|luong|du no|han muc|gia|doanh (thu|so)|tai san|tsbd|tsdb|so du"
    "|chi (phi|tieu)|von|tong|loi nhuan|tiet kiem|diem|muc vay"
)
_PERSON_NAME = _compile_word_pattern(
    f"^(({_PARTY}|co ?borrower|holder|owner|guarantor|spouse|contact) ?(s )?)?"
    "(full|first|last|middle|given|family|sur|fore|f|l)? ?name$"
    f"|^name (of )?(the )?{_PARTY}$|(account|card) ?holder( name)?$|ho ?(va ?)?ten[a-z]*"
    "|^ten ?(kh|khach ?hang|nguoi ?vay|chu ?ho)?$|^(nombre|apellidos?)$"
)
_POSTCODE = _compile_word_pattern(
    "[a-z]*(zip|post(al)?|pin) ?(code|cd)[a-z]*|(addr|home|cust)?zip|postal|plz|cep|codigo postal"
    "|(ma ?)?buu ?(chinh|dien)|census ?(tract|block)"
)
_ADDRESS = _compile_word_pattern(
    "(address|addr|street|dia ?chi)( line)?( [0-9]| kh| khach hang| thuong tru)?$"
    "|latitude|longitude|lat|lon|lng|gps|geohash"
)
_AREA = _compile_word_pattern(
    "(addr|home|cust|customer|borrower|bank|property|residence)?"
    "(state|province|city|county|country|region|district|town|location)(code|name)?"
    "|village|ward|commune|municipality|neighbou?rhood|suburb|msa|(geo|metro)[a-z]*|^area( code)?$"
    "|^(ma ?|ten )?(tinh(?! (trang|chat))|quan(?! (he|ly))|huyen|phuong(?! (thuc|tien|an))"
    "|xa(?! hoi))"
    "|tinh ?thanh|thanh ?pho|quan ?huyen|khu ?vuc|vung|dia ?(ban|phuong)|noi (o|cu tru|sinh song)"
)
# "years_at_address" and "region_rating" describe a location, but do not name one.
_NON_LOCATION = _compile_word_pattern(
    "years?|yrs|months?|time|since|length|rating|population|match(es)?|same|not|verified|changes?"
    "|(loan|account|application|payment|employment) state|so nam|thoi gian"
)
_CODE = _compile_word_pattern("[a-z]*code|cd|^ma[a-z]*")
_WEIGHT = _compile_word_pattern(
    "^((sampl(e|ing)|samp|smp|case|row|record|obs|observation|survey|design|freq|frequency|final"
    "|fnl|population|pop|class) ?)?(weights?|wgt|wght|wt)$|^trong ?so( mau)?$"
)
_EVENT = _compile_word_pattern(
    "[a-z]+(?<!up)(?<!vali)(?<!candi)(?<!consoli)(?<!man)(?<!to)(date|dt)|(date|ngay)[a-z]+"
    "|approv(al|ed)|disburse(d|ment)|maturity|originat(ed|ion)|open(ed)?|closed?|issued?|applied"
    "|start|end|expiry|created|day|time|epoch|fecha|datum|dao han|giai ngan"
)
_DATE = _compile_word_pattern(
    "(?<!to )date|dt|datetime|timestamp|[a-z]+ed on$|(applied|created|submitted|updated) at$| d$"
    "|(?<!so )ngay|^thang (giai ngan|vay|mo)"
)
_POST_ORIGINATION = _compile_word_pattern(
    "recover(y|ies|ed)|(charged?|write|written) ?offs?|total (rec|pymnt)|last (pymnt|payment)"
    "|(payments?|principal|interest|amount) (received|repaid)|out prncp"
    "|predict(ed|ions?)?|pred|thu hoi|da (thu|tra|thanh toan)|xoa no|du (bao|doan)"
)


def normalize_words(name: str) -> str:
    """Return the lowercase, unaccented words of `name`: 'NgàySinh_KH' gives 'ngay sinh kh'."""
    letters = unicodedata.normalize("NFKD", name).replace("đ", "d").replace("Đ", "D")
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(_WORD.findall(unaccented)).lower()


def find_protected_attribute(name: str) -> str | None:
    """Return the protected attribute that the column `name` refers to, or None."""
    words = normalize_words(_AGE_HOMOGRAPH.sub("", unicodedata.normalize("NFC", name)))
    if _AGE.search(words) and (_PERSON.search(words) or not _NON_PERSON_AGE.search(words)):
        return "age"
    patterns = _PROTECTED_ATTRIBUTE_PATTERNS.items()
    return next((attribute for attribute, pattern in patterns if pattern.search(words)), None)


def get_protected_attribute_label(attribute: str) -> Message:
    """Return `attribute`, a result of `find_protected_attribute`, as a translatable message."""
    return _PROTECTED_ATTRIBUTE_LABELS[attribute]


def has_id_suffix(name: str) -> bool:
    return bool(_ID_SUFFIX.search(normalize_words(name)))


def is_serial_name(name: str) -> bool:
    """Return True if `name`, such as 'loan number', denotes an id if it has many values."""
    return (
        has_id_suffix(name)
        or is_customer_id_name(name)
        or bool(_SERIAL.search(normalize_words(name)))
    )


def is_customer_id_name(name: str) -> bool:
    return bool(_CUSTOMER_ID.search(normalize_words(name)))


def is_shared_entity_name(name: str) -> bool:
    """Return True if `name` denotes something that borrowers share, such as a branch."""
    return bool(_SHARED_ENTITY.search(normalize_words(name)))


def is_quantity_name(name: str) -> bool:
    """Return True if `name` denotes an amount, a count or a duration."""
    return bool(_QUANTITY.search(normalize_words(name)))


def is_person_name_header(name: str) -> bool:
    return bool(_PERSON_NAME.search(normalize_words(name)))


def is_postcode_name(name: str) -> bool:
    return _match_location(_POSTCODE, name)


def is_address_name(name: str) -> bool:
    """Return True if `name` denotes a street address or a coordinate."""
    return _match_location(_ADDRESS, name)


def is_location_name(name: str) -> bool:
    return any(_match_location(pattern, name) for pattern in (_POSTCODE, _ADDRESS, _AREA))


def is_area_code_name(name: str) -> bool:
    """Return True if `name`, such as 'province_code', denotes numbers that label areas."""
    return _match_location(_AREA, name) and bool(_CODE.search(normalize_words(name)))


def _match_location(pattern: re.Pattern[str], name: str) -> bool:
    words = normalize_words(name)
    return bool(pattern.search(words)) and not (
        _NON_LOCATION.search(words) or _QUANTITY.search(words)
    )


def is_weight_name(name: str) -> bool:
    """Return True if `name` denotes sampling weights."""
    return bool(_WEIGHT.search(normalize_words(name)))


def is_event_name(name: str) -> bool:
    """Return True if `name`, such as 'maturity', denotes a date if its values are day counts."""
    return bool(_EVENT.search(normalize_words(name)))


def is_date_name(name: str) -> bool:
    return bool(_DATE.search(normalize_words(name)))


def is_post_origination_name(name: str) -> bool:
    """Return True if `name` denotes data unknown at application time, such as recoveries."""
    return bool(_POST_ORIGINATION.search(normalize_words(name)))
