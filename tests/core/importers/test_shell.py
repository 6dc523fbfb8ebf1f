import re
import shlex
from contextlib import suppress

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from oktivo.core.errors import Invalid
from oktivo.core.importers import import_curl, parameterize, sample_values
from oktivo.core.importers.curl.shell import split_command
from tests.support.importers import build

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
words = st.lists(st.text("ab -'\"\\$`^%&|;#()<>{}!\n\té“’😀", max_size=12), max_size=5)


def quote_double(word):
    return '"' + re.sub(r'[\\"$`]', r"\\\g<0>", word) + '"'


def quote_ansi(word):
    return "$'" + "".join(f"\\x{byte:02x}" for byte in word.encode()) + "'"


def quote_cmd(word):
    """As browsers do."""
    quoted = '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return re.sub(r"[^\w ]", r"^\g<0>", quoted).replace("\n", "\n\n")


@seeded
@given(
    words, st.sampled_from([shlex.quote, quote_double, quote_ansi]), st.sampled_from(["", "\\\r\n"])
)
def test_words_quoted_for_bash_come_back_unchanged(words, quote, gap):
    # With no single quote in sight, these carets are meant to mark a command as cmd's.
    assume(quote is not quote_double or not any(re.search(r"^\^{|\^%\^", word) for word in words))
    assert split_command(f" {gap}".join(["curl", *map(quote, words)])).words == words


@seeded
@given(words)
def test_words_quoted_for_cmd_come_back_unchanged(words):
    assert split_command(" ^\r\n ".join(["curl", *map(quote_cmd, words)])).words == words


@seeded
@given(words)
def test_words_quoted_for_powershell_come_back_unchanged(words):
    quoted = ["'" + word.replace("'", "''") + "'" for word in words]
    assert split_command(" `\n ".join(["curl.exe", *quoted])).words == words


PIECES = [" -d ", " -H ", " -F ", " -u ", " -G", " --json ", "{{a}}", "$'", "\\x", "<<E\n", "[1]"]


@seeded
@given(st.lists(st.sampled_from([*PIECES, *"'\"\\^`$%=:&;?/@{}[],a1 \n\0“”"]), max_size=14))
def test_any_paste_gives_a_usable_tool_or_a_refusal(pieces):
    with suppress(Invalid):
        tool = import_curl("curl https://example.com/" + "".join(pieces)).tool
        arguments = dict.fromkeys(tool["parameterSchema"]["required"], "1")
        assert build(tool, arguments).url.startswith("https://example.com/")
        for sample in sample_values(tool):
            assert parameterize(tool, sample.place)[2] == sample.value
