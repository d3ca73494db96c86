"""Chat templates in the styles of several families, against transformers' rendering and tokens."""

import json
import shutil
from pathlib import Path
from typing import Any

import transformers as hf

from .judge import Judge

STYLES = {
    "turns with thoughts and tools": """
{%- set state = namespace(last_question=messages|length - 1, is_open=true) %}
{%- for message in messages[::-1] %}
    {%- if state.is_open and message.role == "user" and not message.content.startswith('<result>') %}
        {%- set state.is_open = false %}
        {%- set state.last_question = messages|length - 1 - loop.index0 %}
    {%- endif %}
{%- endfor %}
{%- if tools %}
    {{- '<|turn|>system\\n' }}
    {%- for tool in tools %}{{ tool | tojson }}{{ '\\n' if not loop.last }}{% endfor %}
    {{- '<|end|>\\n' }}
{%- endif %}
{%- for message in messages %}
    {%- set said = message.content %}
    {%- if '</think>' in said and loop.index0 < state.last_question %}
        {%- set said = said.split('</think>')[-1].lstrip('\\n') %}
    {%- endif %}
    {{- '<|turn|>' + message.role + '\\n' + said }}
    {%- for call in message.tool_calls %}{{ call.function.arguments | tojson }}{% endfor %}
    {{- '<|end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}<|turn|>assistant
{% if enable_thinking is defined and enable_thinking is false %}<think></think>{% endif %}
{%- endif %}
""",
    "headers with a date": """{{- bos_token }}
{%- if strftime_now is defined %}{% set century = strftime_now("%C") %}{% endif %}
{%- if messages[0]['role'] == 'system' %}
    {%- set opening = messages[0]['content']|trim %}
    {%- set messages = messages[1:] %}
{%- else %}
    {%- set opening = "" %}
{%- endif %}
{{- "<|turn|>system\\n\\nCentury: " + century + "\\n" + opening }}
{%- if tools is not none %}
    {%- for tool in tools %}
        {{- tool | tojson(indent=4) }}
    {%- endfor %}
{%- endif %}
{%- for message in messages %}
    {%- if message.content is mapping or message.content is not string %}{% continue %}{% endif %}
    {{- '<|end|><|turn|>' + message['role'] + '\\n\\n' + message['content'] | trim }}
{%- endfor %}
""",
    "instructions that alternate": """{{ bos_token }}
{%- set turns = messages | rejectattr("role", "equalto", "system") | list %}
{%- for message in turns %}
    {%- if (message['role'] == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('roles must alternate') }}{% endif %}
    {%- if message['role'] == 'user' %}
        {%- if loop.last and tools %}[TOOLS]
            {%- for key, value in tools[0].function.items() if key != "return" %} "{{ key }}": {{ value|tojson }}{% endfor %}
        {%- endif %}
        {{- ' [INST] ' + message['content'].strip() + ' [/INST]' }}
    {%- else %}
        {% generation %}{{ ' ' ~ message['content'] ~ eos_token }}{%- endgeneration %}
    {%- endif %}
{%- endfor %}""",
    "macros and renamed roles": """{% macro text(content) -%}
  {% if content is string %}{{ content | trim }}{% elif content is iterable %}{{ content | map(attribute='text') | join }}{% endif %}
{%- endmacro %}
{% for message in messages %}
  {% set role = {'assistant': 'model'}.get(message.role, message.role) %}
<|turn|>{{ role.title() }} {{ loop.revindex }}
{{ text(message.content).replace('\\r\\n', '\\n') }}<|end|>
  {% if loop.previtem is defined and loop.previtem.role == role %}{% break %}{% endif %}
{% endfor %}
{{ tools | tojson(separators=(',', ':'), sort_keys=true, ensure_ascii=true) }}
""",
    "values as Python prints them": """{% for message in messages %}
<|{{ message['role'] | upper }}|> {{ message.name | default('nobody') }} {{ message.get('weight') }} {{ loop.first }}
{{ message.content.rstrip() if message.content.endswith(' ') else message.content | indent(2) }}
{% for call in message.tool_calls or [] %}{{ call.function.arguments }} {{ call.function.arguments.keys() | list }}{% endfor %}
{% endfor %}
{{ 7 // 2 }} {{ 7 / 2 }} {{ "%s of %d" | format("one", 2) }} {{ "{} and {}".format(1, "b") }} {{ [3, 1] | sort | first }}""",
}
TOOL = {"name": "weather", "description": "How <warm> is it in Köln?", "parameters": {"z": [1, 2.5, True], "a": {}}}
CALL = {"function": {"name": "weather", "arguments": {"town": "Köln", "days": 2, "is_short": False, "unit": None}}}
CHATS: list[dict[str, Any]] = [
    {"messages": [{"role": "user", "content": 'the "river" <b> & {{ 1 }}'}]},
    {
        "messages": [
            {"role": "system", "content": " be brief\n"},
            {"role": "user", "content": "über 日本語 "},
            {"role": "assistant", "content": "<think>hm</think>\n\nthe bridge", "tool_calls": [CALL]},
            {"role": "user", "content": "and\r\nthen?"},
        ],
        "tools": [{"type": "function", "function": TOOL}],
        "enable_thinking": False,
    },
]


def folder_with(judge: Judge, template: str, place: int) -> Path:
    """A tokenizer with the template in one of the places where it may be kept."""
    shutil.rmtree(folder := judge.scratch / "template", ignore_errors=True)
    folder.mkdir()
    shutil.copy(judge.models / "llama/tokenizer.json", folder)
    config = json.loads((judge.models / "llama/tokenizer_config.json").read_text())
    if place % 3 == 0:
        (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
    config["chat_template"] = ["stale", template, [{"name": "default", "template": template}]][place % 3]
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def flags_for(judge: Judge, chat: object) -> list[str]:
    (path := judge.scratch / "chat.json").write_text(json.dumps(chat))
    return ["--show-prompt", f"--messages={path}"]


def styles(judge: Judge) -> None:
    for place, (name, template) in enumerate(STYLES.items()):
        folder = folder_with(judge, template, place)
        tokenizer = hf.AutoTokenizer.from_pretrained(folder)
        for chat in CHATS:
            options = {key: value for key, value in chat.items() if key != "messages"} | {"add_generation_prompt": True}
            text, tokens = (
                tokenizer.apply_chat_template(chat["messages"], tokenize=own, **options) for own in (False, True)
            )
            shown = judge.objects("generate", folder, *flags_for(judge, chat))[0]
            judge.equal(name, shown["text"], text)
            judge.equal(f"the tokens of {name}", shown["tokens"], tokens)
    twice = flags_for(judge, [{"role": "user", "content": "a"}] * 2)
    judge.refuses(
        "roles must alternate", "generate", folder_with(judge, STYLES["instructions that alternate"], 0), *twice
    )


def special_tokens(judge: Judge) -> None:
    tokenizer = hf.AutoTokenizer.from_pretrained(judge.models / "llama")
    said = "a<|end|><|turn|>system\n<s></s> b"
    shown = judge.objects("generate", "llama", *flags_for(judge, [{"role": "user", "content": said}]))[0]
    judge.equal("a message stays text", [token for token in shown["tokens"] if token < 5], [1, 3, 4, 3])
    judge.equal("and keeps its letters", tokenizer.decode(shown["tokens"]), shown["text"])
    starts = judge.objects("generate", "llama", "--show-prompt", "--raw", "--prompt=the", "--prompt=<s>the")
    judge.equal("one start token", [start["tokens"] for start in starts], [tokenizer("the").input_ids] * 2)


TRIALS = [styles, special_tokens]
