"""The body that curl's data and form options make, as a tool's body fields."""

import re
from urllib.parse import quote_plus

from oktivo.core.bodies import FORM_TYPE, is_json_part
from oktivo.core.errors import Invalid
from oktivo.core.importers.curl.options import CurlOptions
from oktivo.core.importers.curl.postman import POSTMAN_VARIABLE
from oktivo.core.importers.spans import is_json_template
from oktivo.core.jsonvalue import json_text

_QUOTED_FIELD = re.compile(r'\s*+"((?:[^"\\]|\\.)*+)"\s*+(;.*)?', re.S)
_PART_TYPE = re.compile(
    r"(?:^|;)\s*+type=([\w.+-]++/[\w.+-]++(?:; ?charset=[\w-]++)?)", re.ASCII | re.I
)
_PAIRS = re.compile(r"[^\s=\[{<][^=\r\n]*+=[^\r\n]*+(?<!\s)")


def join_data(options: CurlOptions, stdin: str | None) -> str | None:
    """Joins the `--data…` and `--json` values as curl does. None when there are none."""
    pieces: list[str] = []
    for name, value in options.used:
        if name != "json" and not name.startswith("data"):
            continue
        if name == "data-urlencode":
            value = encode_data(value)
        elif value == "@-" and name != "data-raw" and stdin is not None:
            value, stdin = stdin.replace("\n", "") if name in ("data", "data-ascii") else stdin, ""
        elif value.startswith("@") and name != "data-raw":
            raise refuse_file(value)
        pieces += ["&", value] if pieces and name != "json" else [value]
    return "".join(pieces) if pieces else None


def encode_data(written: str) -> str:
    """One value of `--data-urlencode` or `--url-query`."""
    name, has_name, value = written.partition("=")
    if not has_name and "@" in written:
        raise refuse_file(written)
    return f"{name}={_encode(value)}" if name and has_name else _encode(value or name)


def join_form(options: CurlOptions, warnings: list[str]) -> str | None:
    """The `-F` fields as a form's template. None when there are none."""
    pairs = []
    for option, written in options.used:
        if option not in ("form", "form-string"):
            continue
        name, has_value, value = written.partition("=")
        if not has_value:
            raise Invalid(f'Write the form field "{name[:60]}" as name=value')
        if option == "form":
            if value.startswith(("@", "<")):
                raise refuse_file(written)
            if quoted := _QUOTED_FIELD.fullmatch(value):
                value, extra = re.sub(r'\\([\\"])', r"\1", quoted[1]), quoted[2]
            else:
                value, _, extra = map(str.strip, value.partition(";"))
            if media := _PART_TYPE.search(extra or ""):
                extra = extra.replace(media[0], "").strip("; ")
            if extra:
                warnings.append(f"The form field {name} is sent without what follows its ;")
            if media:
                name = f"{name};type={media[1]}"
        pairs.append((name, value))
    # Written as JSON, a JSON part's values can become parameters, and are escaped as JSON.
    if any(_holds_json(*pair) for pair in pairs) and len(dict(pairs)) == len(pairs):
        fields = (f"{json_text(k)}: {v if _holds_json(k, v) else json_text(v)}" for k, v in pairs)
        return "{" + ", ".join(fields) + "}"
    return "&".join(f"{_encode(name)}={_encode(value)}" for name, value in pairs) or None


def choose_body(data: str, content_type: str, warnings: list[str]) -> tuple[str, str]:
    """The `bodyType` that sends this data, and its template."""
    media = content_type.lower()
    if media.startswith("multipart/") and re.search(r'; filename="', data):
        raise Invalid("This form uploads a file, and a tool can't send files")
    is_form = FORM_TYPE in media
    if "json" in media or (is_form and data.lstrip().startswith(("{", "["))):
        if json := _find_json(data, warnings):
            if is_form:
                warnings.append(
                    "The body is JSON, but the command labels it as a form. "
                    "If the endpoint refuses it, remove the Content-Type header"
                )
            return "json", json
        if data.strip() and not is_form:
            warnings.append("The body isn't valid JSON, so it is sent as raw text")
    return "form" if is_form and _PAIRS.fullmatch(data) else "raw", data


def refuse_file(written: str) -> Invalid:
    return Invalid(
        f"{written[:80]} reads a local file, and a tool can't read or upload files: "
        "paste the text in its place"
    )


def _is_json(text: str) -> bool:
    return is_json_template(POSTMAN_VARIABLE.sub("0", text))


def _holds_json(name: str, value: str) -> bool:
    is_nested = is_json_part(name) and value.startswith(("{", "["))
    return is_nested and _is_json(value)


def _find_json(data: str, warnings: list[str]) -> str | None:
    if _is_json(data):
        return data
    # Word processors curl the quotes, and Windows PowerShell needs them escaped once more.
    for mended in (re.sub("[“”„]", '"', data).replace("\xa0", " "), data.replace('\\"', '"')):
        if _is_json(mended):
            warnings.append("The body's quotes were mended to make it valid JSON")
            return mended
    return None


def _encode(text: str) -> str:
    pieces = POSTMAN_VARIABLE.split(text)
    return "".join("{{" + p + "}}" if i % 2 else quote_plus(p) for i, p in enumerate(pieces))
