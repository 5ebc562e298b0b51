"""Launch scripts are read as bash runs them."""

import json
import os
import subprocess

import pytest

from foothill._io import open_words, shell
from foothill._io.errors import InputError
from foothill._serving.readers.launch_script import read_command
from foothill._serving.settings import make_settings
from mutation import survives

# bash itself says what each of these starts.
TEXT = r"""
O=(-tp "$((1 + 1))"  # a remark
   --x 'a b')
O+=(--max-num-seqs 4); vllm serve m "${O[@]}" ${O[1]} "${#O[@]}"
---
readonly N="${N:-2}"; declare -r G='{"a": "b c"}'; typeset -i K=3; : "${J:=7}"
vllm serve m -tp "$N" --g "$G" --k $K$J "$J"$K-$J --h=x"$N"'$N'\$N "a  $N  b" " $N"
---
X=$(echo a; echo b); vllm serve m --port 1 > log 2>&1 --after 2
---
start() { local n=$1; shift; vllm serve m -tp "$n" "$@"; }
n=9; start 2 --a b; start 4; vllm serve m -tp $n
---
function main { exec vllm serve m ${EAGER:+--enforce-eager} ${MORE:---a b}; }; EAGER=1; main
---
for i in 0 1; do vllm serve m --port $((8000 + i)); done
for i in {1..2} $(seq 5 6); do vllm serve m --port 80$i; done
for ((i = 0; i < 2; i++)); do vllm serve m --rank ${i}; done
---
i=0; while [ $i -lt 2 ]; do vllm serve m --rank $i; i=$((i + 1)); done
---
MODE=fast; case "$MODE" in slow|none) T=1;; f*) T=4;; *) T=8;; esac; vllm serve m -tp $T
---
A=(); E=true; N=3
if [ "$E" = true ]; then A+=(--a); elif [ -n "$E" ]; then A+=(--b); else A+=(--c); fi
if [[ $N -gt 4 && -n $E ]]; then A+=(--d); fi
[ ! "$E" = false ] && A+=(--e)
[ -z "$E" ] || A+=(--f)
if $E; then A+=(--g); fi
if (( N > 2 )); then A+=(--h); fi
vllm serve m "${A[@]}"
---
[ -z "$T" ] && T=2
if [ -z "${U}" ]; then U=3; fi
vllm serve m -tp $T -dp $U
---
T=2
while [[ $# -gt 0 ]]; do case $1 in --tp) T=$2; shift 2;; *) shift;; esac; done
vllm serve m -tp $T
---
C="vllm serve m"; C+=" -tp 2"; C="$C --j '{\"a\": 1}'"; echo "$C"; eval "$C"
---
C=(vllm serve m -tp 2); E=(); "${C[@]}" "${E[@]}" ${E[@]+"${E[@]}"} ${C[@]+"${C[@]}"}
---
T=4; bash -c "vllm serve m -tp $T --j '{\"a\": 1}'"
---
T=2; (T=4; vllm serve m -tp $T); vllm serve m -tp $T
---
J="$(printf '{"model": "%s", "n": %d}' "a b" 3)"; T=2
K=$(cat <<END
{"tp": $T, "x": "${T}y"}
END
)
vllm serve m --j "$J" --k "$K"
---
never() { vllm serve other; }
usage() { cat <<END
vllm serve is started by this
END
}
usage; echo vllm serve m -tp 9
vllm serve m \
  -tp 2 \
  --j '{
    "a": 1
  }' $'a\tb'
exit 0
vllm serve late
"""
SCRIPTS = TEXT.split("---\n")


def started(script):
    (path,) = shell.paths(script, "script")
    return [
        command.words[command.words.index("serve") + 1 :]
        for command in path.commands
        if "vllm" in command.words[:2] and command.words[0] != "echo"
    ]


def run_in_bash(script, folder, **variables):
    (folder / "vllm").write_text(
        '#!/bin/bash\nshift; printf "%s\\0" "$@" >> calls; printf "\\1" >> calls; env -0 > env'
    )
    (folder / "vllm").chmod(0o755)
    environment = {"PATH": f"{folder}:{os.environ['PATH']}", **variables}
    subprocess.run(["bash", "-c", script], cwd=folder, env=environment, check=True, capture_output=True)
    return [call.split("\0")[:-1] for call in (folder / "calls").read_text().split("\1")[:-1]]


@pytest.mark.parametrize("script", SCRIPTS, ids=range(len(SCRIPTS)))
def test_a_script_starts_what_bash_starts(script, tmp_path):
    assert started(script) == run_in_bash(script, tmp_path)


@pytest.mark.parametrize(
    ("script", "values"),
    [
        ("if [ -t 1 ]; then\n vllm serve m -tp 2\nelse\n vllm serve m -tp 2 > log 2>&1 &\nfi", {"tp": 2}),
        ('A=(); if [ -n "$KEY" ]; then A+=(--api-key "$KEY"); fi; vllm serve m -tp 2 "${A[@]}"', {"tp": 2}),
        ("cd /x || exit 1\ncommand -v vllm || { echo no; exit 1; }\nvllm serve m -tp 2", {"tp": 2}),
        ("while true; do vllm serve m -tp 2; sleep 1; done", {"tp": 2}),
        ("vllm serve m --port <port> --host <your host> -tp 4", {"tp": 4}),
        (
            "vllm serve m\n  --speculative-config\n  '{\"num_speculative_tokens\": 2}'\n  -tp\n  4",
            {"tp": 4, "draft_tokens": 2, "draft_method": "mtp"},
        ),
        ("vllm serve m \\\n\n  --tensor-parallel-size=4", {"tp": 4}),
        ("vllm serve m \\  # the model\n  -tp 4", {"tp": 4}),
        ("```bash\nvllm serve --enforce-eager m\n```", {"graph_mode": "none"}),
        ("services:\n  llm:\n    command: >\n      vllm serve m\n      -tp 2\n    ports: ['80:80']\n", {"tp": 2}),
        ("docker run -e A=1 image bash -lc 'vllm serve m -O0'", {"graph_mode": "none"}),
        ("export RANK=<1_TO_7>\nvllm serve m ... -tp 2", {"tp": 2}),
        ("if (( $# != 7 )); then echo usage; exit 2; fi\nvllm serve m -tp 2", {"tp": 2}),
        ("vllm serve m -tp 2 &\n[ -d x ] || exit 1\nvllm serve m -tp 2", {"tp": 2, "replicas": 2}),
        ("Node0:\nvllm serve m -dp 2\nNode1:\nvllm serve m -dp 2 --headless", {"dp": 2}),
        ("docker run --rm -p 80:80 vllm/vllm-openai:latest --model m -tp 2", {"tp": 2}),
        ("--model m --tensor-parallel-size 2", {"tp": 2}),
        ("ssh host bash <<END\nvllm serve m -tp 2\nEND", {"tp": 2}),
    ],
)
def test_scripts_as_they_are_pasted(script, values):
    given = read_command(script)
    assert (given.model, make_settings(given.values)) == ("m", make_settings(values))


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ('if [ "$BIG" = 1 ]; then T=8; else T=2; fi\nvllm serve m -tp $T', "line 1: this condition decides tp"),
        ("\ngrep -q x y && A=--enforce-eager\nvllm serve m $A", "line 2: this condition decides graph_mode"),
        ("vllm serve m $(cat options)", r"\$\(cat options\).* is not understood"),
        ("source /no/settings.sh\nvllm serve m --enforce-eager $MORE", "settings.sh is not here"),
        ("vllm serve m -tp $(nproc)", "give --set tp=N"),
        ("vllm serve m -tp <cards>", "has <cards>"),
        ("vllm serve m -q $1", "--quantization needs a value"),
        ("vllm serve m --max-num-seqs 4 8", "'8' is not understood"),
        ("vllm serve\n  /weights/m\n  --tensor-parallel-size 4", "line 2: --tensor-parallel-size follows"),
        ("for card in $(cat cards); do vllm serve m & done", "how many servers"),
        ("vllm serve m --config /no/options.yaml", "options.yaml, which is not here"),
        ("f() { f; }; f", "nests too much"),
        ("".join(f"[ -e {n} ] && A{n}=1\n" for n in range(9)) + "vllm serve m", "too many conditions"),
    ],
)
def test_what_cannot_be_followed_is_refused(script, words):
    with pytest.raises(InputError, match=words):
        read_command(script)


def test_a_flag_settles_what_the_script_leaves_open():
    assert read_command("vllm serve m -tp 2 -dp 2 -ep", flags={"tp": 4}).values["ep"] == 8
    for script in ("vllm serve m -tp $1", "[ -e big ] && T=8 || T=2; vllm serve m -tp $T"):
        assert read_command(script, flags={"tp": 4}).model == "m"


def test_an_unset_variable_among_the_options_is_named():
    assert "does not set $MORE" in read_command("vllm serve m --trust-remote-code $MORE -tp 2").notes[0]


def test_files_beside_the_script_are_read(tmp_path):
    (tmp_path / "settings.sh").write_text("T=4\n")
    (tmp_path / "options.yaml").write_text("max-num-seqs: 7\nenforce-eager: true\ntensor-parallel-size: 1\n")
    script = 'source "$(dirname "$0")/settings.sh"\nvllm serve m -tp ${T:-1} --config "$(dirname $0)/options.yaml"'
    (tmp_path / "start.sh").write_text(script)
    given = read_command(script, str(tmp_path / "start.sh"))
    assert make_settings(given.values) == make_settings({"tp": 4, "max_num_seqs": 7, "graph_mode": "none"})


def test_open_words_mean_the_same_when_printed(tmp_path):
    script = (
        """nic=eth; vllm serve ~/m --port $PORT --a "x $PORT'y" --b $(echo $nic | rev) --j '{"p": "'$PORT'"}' '~'"""
    )
    (words,) = started(script)
    printed = " ".join(["vllm serve", *map(open_words.quoted, words)])
    original, again = run_in_bash(f"{script}\n{printed}", tmp_path, PORT="81", HOME="/h")
    assert original == again and json.loads(again[-2]) == {"p": "81"}


def test_a_damaged_script_is_read_or_refused(tmp_path):
    (path := tmp_path / "start.sh").write_text(
        "\n".join([SCRIPTS[7], SCRIPTS[8].replace("vllm", ": "), SCRIPTS[6].replace("vllm", ": ")])
    )
    survives(path, lambda: read_command(path.read_text(errors="replace")), 300)
