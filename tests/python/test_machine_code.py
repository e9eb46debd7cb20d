"""gcc 12 can spill an 8- or 16-bit AVX-512 mask and read it back as 32 bits, of which the rest are arbitrary. The
result is wrong only if the stack is dirty, so no query shows it reliably. base/masks.h has the cure."""

import re
import subprocess

import pytest

pytestmark = pytest.mark.sanitized
NARROW_SPILL = re.compile(r"\tkmov[bw] +%k\d,(\S*\(%r[sb]p\))$", re.MULTILINE)
# Instructions that touch no more than 16 bits of their memory operand.
NARROW = re.compile(r"^(kmov[bw]|movz[bw]|(cmp|test)[bw]|lea)|%([a-d][xl]|[sd]il?|bpl?|r\d+[wb])(,|$)")


def misread_slots(function):
    for spill in NARROW_SPILL.finditer(function):
        for use in re.findall(rf"\t(.*[ ,]{re.escape(spill[1])}.*)", function[spill.end() :]):
            if "mov" in use and use.endswith(spill[1]):  # The slot holds something else from here on.
                break
            if not NARROW.search(use):
                yield use


def test_finds_the_fault():
    spill = " 1:\tkmovw  %k0,0xf8(%rsp)\n"
    assert list(misread_slots(spill + " 2:\tpopcnt 0xf8(%rsp),%eax\n"))
    assert not list(misread_slots(spill + " 2:\tmovzwl 0xf8(%rsp),%eax\n"))


def test_no_mask_is_read_wider_than_it_was_spilled(miter):
    code = subprocess.run(
        ["objdump", "-d", "--no-show-raw-insn", miter.path], capture_output=True, text=True, check=True
    )
    functions = [function for function in code.stdout.split("\n\n") if "kmov" in function]
    assert [(function.partition("\n")[0], use) for function in functions for use in misread_slots(function)] == []
