"""Calls the `model.c` that netc has written, knowing only its header. Other scripts import it."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

STRICT = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"]
FUNCTIONS = {
    "max": max,
    "min": min,
    "floor_div": lambda a, b: a // b,
    "broadcast": lambda a, b: b if a == 1 else a,
}
PORT = re.compile(r"     (\w+): (list of )?(\w+)(?:\[(.*)\])?(?:, which is (.*))?")
Tensors = dict[str, np.ndarray]

# It calls once with no buffer, and once with the smallest that the header or that call vouches for.
CALLER = """
#define _POSIX_C_SOURCE 200809L
#include "model.c"
#include <stdio.h>
#include <time.h>

static void *take(size_t bytes, FILE *file)
{
    void *const data = malloc(bytes);
    if (file && fread(data, 1, bytes, file) != bytes) abort();
    return data;
}

static void put(const void *data, size_t size, int rank, const int64_t *shape)
{
    for (int axis = 0; axis < rank; axis++) size *= (size_t)shape[axis];
    if (rank) fwrite(shape, sizeof *shape, (size_t)rank, stdout);
    if (size) fwrite(data, 1, size, stdout);
}

static void print(void *file, const char *text, size_t length) { fwrite(text, 1, length, file); }

int main(int count, char **words)
{
    static model_context context;
    FILE *const file = fopen("inputs.bin", "rb");
    int error = 0;
    (void)put;
    DECLARATIONS
    fclose(file);
    for (int runs = count > 1 ? atoi(words[1]) : 0; runs > 0 && !error; runs--) {
        struct timespec start, end;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
        error = CALL;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
        const double seconds = (double)(end.tv_sec - start.tv_sec);
        fprintf(stderr, "%.9f\\n", seconds + 1e-9 * (double)(end.tv_nsec - start.tv_nsec));
    }
    for (int round = 0; round < (count > 1 ? 1 : 2) && !error; round++) {
        const size_t size = BUFFER_SIZE;
        char *const buffer = round ? take(size + 1, NULL) : NULL;
        model_release(&context);
        context = (model_context){.print = round ? NULL : print, .user = stderr};
        if (round) context.buffer = buffer + 1, context.buffer_size = size;
        if ((error = CALL)) fprintf(stderr, "\\n%s\\n", model_error(error));
        if (!error) {
            WRITES
        }
        model_release(&context);
        free(buffer);
    }
    FREES
    return error ? 3 : 0;
}
"""


@dataclass
class Port:
    identifier: str
    name: str
    dtype: np.dtype
    sizes: list[str]
    is_list: bool

    def shape(self, values: dict[str, int]) -> list[int]:
        return [eval(size, FUNCTIONS | values) for size in self.sizes]


class Model:
    def __init__(self, folder: Path, inputs: Tensors) -> None:
        self.folder, self.header = folder, Path(folder, "model.h").read_text(encoding="utf-8")
        given = {name.replace(".", "/"): value for name, value in inputs.items()} | inputs
        self.inputs = [(it, given[it.name].astype(it.dtype)) for it in self.ports("Inputs")]
        self.results, self.kept = self.ports("Results"), self.ports("Results in the context")

    def ports(self, title: str) -> list[Port]:
        section = self.header.partition(f"\n   {title}:\n")[2].partition("\n\n")[0]
        matches = map(PORT.fullmatch, section.partition("\n */")[0].splitlines())
        return [
            Port(it[1], it[5] or it[1], np.dtype(it[3]), split(it[4] or ""), bool(it[2]))
            for it in filter(None, matches)
        ]

    def dimensions(self) -> dict[str, int]:
        """Their values, in the parameters' order. One that is no whole axis is searched for."""
        parameters = self.header.partition("\nint model(")[2].partition(")")[0].split(", ")
        count = len(parameters) - len(self.inputs) - len(self.results) - 1
        names = [parameter.split()[-1] for parameter in parameters[:count]]
        axes = [pair for port, value in self.inputs for pair in zip(port.sizes, value.shape)]
        values = {size: found for size, found in axes if size in names}
        for size, found in axes * 2:
            if len(unknown := set(re.findall(r"\w+", size)) & set(names) - set(values)) == 1:
                tries = (dict.fromkeys(unknown, n) for n in range(1 << 16))
                values |= next(it for it in tries if eval(size, FUNCTIONS | values | it) == found)
        for port, value in self.inputs:
            if port.shape(values) != list(value.shape):
                raise Misfit(f"{port.name} is not {port.sizes}")
        return {name: values[name] for name in names}

    def build(self, flags: list[str]) -> subprocess.CompletedProcess[str]:
        values = self.dimensions()
        words, lines, writes = [str(value) for value in values.values()], [], []
        for at, (port, value) in enumerate(self.inputs):
            lines.append(f"void *const p{at} = take({value.nbytes}, file);")
            is_number = not port.sizes and port.dtype.kind != "c"
            words.append(f"*({c_type(port.dtype)} *)p{at}" if is_number else f"p{at}")
            if is_number and port.dtype.kind in "iu":
                values[port.identifier] = int(value)
        for at, port in enumerate(self.results, len(self.inputs)):
            shape, size = [max(size, 0) for size in port.shape(values)], port.dtype.itemsize
            lines.append(f"void *const p{at} = take({size * int(np.prod(shape))}, NULL);")
            words.append(f"p{at}")
            sizes = ", ".join(map(str, [*shape, 0]))
            writes.append(f"put(p{at}, {size}, {len(shape)}, (const int64_t[]){{{sizes}}});")
        for port in self.kept:
            it, start = f"context.results.{port.identifier}", ""
            if port.is_list:
                writes.append(f"put(&{it}.length, 8, 0, NULL);")
                it, start = f"{it}.items[at]", f"for (int64_t at = 0; at < {it}.length; at++) "
            sizes = f"{len(port.sizes)}, {it}.shape" if port.sizes else "0, NULL"
            writes.append(f"{start}put({it}.data, {port.dtype.itemsize}, {sizes});")
        room = "(size_t)1 << 26"
        if macro := re.search(r"#define (MODEL_BUFFER_SIZE\S*?(?:\(.*?\))?) \\", self.header):
            room = re.sub(r"\w+", lambda name: str(values.get(name[0], name[0])), macro[1])
        parts = {
            "DECLARATIONS": "\n    ".join(lines),
            "CALL": f"model({', '.join([*words, '&context'])})",
            "BUFFER_SIZE": room,
            "WRITES": "\n            ".join(writes),
            "FREES": "\n    ".join(f"free(p{at});" for at in range(len(lines))),
        }
        text = re.sub("|".join(parts), lambda part: parts[part[0]], CALLER)
        Path(self.folder, "caller.c").write_text(text)
        Path(self.folder, "inputs.bin").write_bytes(b"".join(it.tobytes() for _, it in self.inputs))
        command = [os.environ.get("CC", "cc"), *STRICT, *flags, "caller.c", "-o", "caller", "-lm"]
        return subprocess.run(command, cwd=self.folder, capture_output=True, encoding="utf-8")

    def call(self, timed_runs: int = 0) -> tuple[int, list[Tensors], str]:
        """The exit status, the results of each call, and what was printed or the runs' seconds."""
        command = [str(self.folder / "caller"), *[str(timed_runs)] * (timed_runs > 0)]
        ran = subprocess.run(command, cwd=self.folder, capture_output=True, timeout=600)
        rest, rounds = memoryview(ran.stdout), []

        def read(dtype: np.dtype, shape: list[int]) -> np.ndarray:
            nonlocal rest
            array = np.frombuffer(rest, dtype, int(np.prod(shape))).reshape(shape)
            rest = rest[array.nbytes :]
            return array

        for _ in range(0 if ran.returncode else 1 if timed_runs else 2):
            results, integer = {}, np.dtype(np.int64)
            for port in self.results + self.kept:
                for at in range(int(read(integer, [])) if port.is_list else 1):
                    shape = read(integer, [len(port.sizes)]).tolist()
                    results[port.name.replace("/#", f"/{at}")] = read(port.dtype, shape)
            rounds.append(results)
        return ran.returncode, rounds, ran.stderr.decode(errors="replace")


class Misfit(Exception):
    """The inputs have shapes that the function cannot be told of."""


def split(sizes: str) -> list[str]:
    """At the commas that are in no parentheses."""
    parts: list[str] = []
    for part in filter(None, sizes.split(", ")):
        is_open = bool(parts) and parts[-1].count("(") > parts[-1].count(")")
        parts.append(f"{parts.pop()}, {part}" if is_open else part)
    return parts


def c_type(dtype: np.dtype) -> str:
    names = {"bool": "bool", "float16": "uint16_t", "float32": "float", "float64": "double"}
    return names.get(dtype.name, f"{dtype.name}_t")
