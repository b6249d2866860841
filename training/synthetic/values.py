"""Write an attribute's value in equivalent notations, and as a predicate."""

from datetime import date
from decimal import Decimal

from .vocabulary import LISTS, Attribute
from .writer import Writer

_SMALL_NUMBERS = """zero one two three four five six seven eight nine ten eleven twelve thirteen
fourteen fifteen sixteen seventeen eighteen nineteen""".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_UNIT_NAMES = {
    "kg": "kilograms|kilos",
    "g": "grams",
    "mg": "milligrams",
    "km": "kilometres|kilometers",
    "m": "metres|meters",
    "cm": "centimetres",
    "ml": "millilitres|mL",
    "m²": "square metres|sq m|m^2",
    "°C": "degrees Celsius",
    "GB": "gigabytes",
    "MB": "megabytes",
    "MW": "megawatts",
    "W": "watts",
    "ms": "milliseconds",
    "dB": "decibels",
    "%": "percent|per cent",
}
_CONVERSIONS = {
    "kg": ("g", "1000"),
    "g": ("kg", "0.001"),
    "mg": ("g", "0.001"),
    "km": ("m", "1000"),
    "m": ("km", "0.001"),
    "cm": ("m", "0.01"),
    "ml": ("litres", "0.001"),
    "MW": ("GW", "0.001"),
    "W": ("kW", "0.001"),
    "ms": ("seconds", "0.001"),
    "weeks": ("days", "7"),
    "hours": ("minutes", "60"),
    "years": ("months", "12"),
}


def spell_number(number: int) -> str:
    """Return the English words for 0 <= `number` < 100."""
    if number < 20:
        return _SMALL_NUMBERS[number]
    tens, units = divmod(number, 10)
    return _TENS[tens - 2] + (f"-{_SMALL_NUMBERS[units]}" if units else "")


def _format_decimal(number: Decimal) -> str:
    return f"{number.normalize():,f}"


def _format_measure(writer: Writer, attribute: Attribute, value: int, variation: float) -> str:
    number, unit = Decimal(value).scaleb(-attribute.decimals), attribute.unit
    if unit == "$":
        symbol, code, name = writer.currency
        amount = f"{number:,f}"
        if writer.draw_boolean(variation / 2):
            return writer.choice([f"{amount} {name}", f"{code} {amount}", f"{amount} {code}"])
        return symbol + amount
    is_age = attribute.label.endswith("age")
    if unit in _CONVERSIONS and not is_age and writer.draw_boolean(variation / 2):
        unit, factor = _CONVERSIONS[unit]
        number *= Decimal(factor)
    text = _format_decimal(number)
    if unit in _UNIT_NAMES and not writer.draw_boolean(variation):
        return text + ("" if unit in {"%", "°C"} else " ") + unit
    if text.isdigit() and number < 100 and writer.draw_boolean(variation / 2):
        text = spell_number(int(number))
    unit = writer.expand_template(_UNIT_NAMES.get(unit, unit))
    return f"{text} {unit.removesuffix('s') if number == 1 else unit}"


def _list_notations(attribute: Attribute, value: int) -> list[str]:
    """Return the equivalent notations of `value`, the most common first."""
    match attribute.unit:
        case "date":
            day = date.fromordinal(value)
            return [
                f"{day.day} {day:%B %Y}",
                f"{day:%B} {day.day}, {day.year}",
                f"{day:%b} {day.day}, {day.year}",
                day.isoformat(),
            ]
        case "time":
            hour, minute = divmod(value % 1440, 60)
            clock = f"{hour % 12 or 12}" + (f":{minute:02}" if minute else "")
            suffix = "am" if hour < 12 else "pm"
            return [f"{clock} {suffix}", f"{clock} {suffix.upper()}", format_iso_time(value)]
        case "share":
            percent, *fractions = LISTS["shares"][value]
            return [f"{percent}%", f"{percent} percent", *fractions]
        case "power":
            exponent, mantissa = value // 9, value % 9 + 1
            powers = [f" × 10{_SUPERSCRIPTS[exponent]}", f" x 10^{exponent}", f"e{exponent}"]
            return [*(f"{mantissa}{power}" for power in powers), f"{mantissa * 10**exponent:,}"]
        case "large":
            divisor, scale = (10_000, "billion") if value >= 10_000 else (10, "million")
            scaled = _format_decimal(Decimal(value) / divisor)
            return [f"{scaled} {scale}", f"{value * 100_000:,}", scaled + scale[0].upper()]
        case "choice":
            return [attribute.choices[value].rpartition("=")[2]]
        case "year":
            return [str(value)]
    return []


def format_iso_time(minutes: int) -> str:
    return f"{minutes // 60 % 24:02}:{minutes % 60:02}"


def format_value(writer: Writer, attribute: Attribute, value: int, variation: float = 0.3) -> str:
    """Format `value`; `variation` is the probability of considering an uncommon notation."""
    if notations := _list_notations(attribute, value):
        return writer.choice(notations) if writer.draw_boolean(2 * variation) else notations[0]
    return _format_measure(writer, attribute, value, variation)


def conjugate_verb(writer: Writer, phrase: str, is_positive: bool) -> str:
    """Put the base-form verb `phrase` in the third person singular."""
    verb, separator, rest = phrase.partition(" ")
    if not is_positive:
        if verb == "be":
            return writer.choice(["is not ", "isn't "]) + rest
        return writer.choice(["does not ", "doesn't "]) + phrase
    irregular = {"be": "is", "have": "has", "carry": "carries"}
    return irregular.get(verb, verb + "s") + separator + rest


def write_predicate(
    writer: Writer, attribute: Attribute, value: int, variation: float = 0.3
) -> str:
    phrase = writer.expand_template(attribute.predicate)
    if attribute.unit == "flag":
        return conjugate_verb(writer, phrase, bool(value))
    return phrase.replace("#", format_value(writer, attribute, value, variation))
