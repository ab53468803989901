"""A wrong workflow gets every problem at once, each with its file, line, key and value."""

import copy
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from agentic import AgentSpec, load
from agentic.errors import ValidationError, WorkflowLoadError
from agentic.workflow.problems import Problems
from agentic.workflow.shape import schema, well_shaped
from agentic.workflow.tree import Tree
from tests.support.services import ROOT

MINIMAL = "agent: {paths: {main: {}}}\n"
WRONG = """\
agent:
  router:
    kind: keywrd
    default: genral
  paths:
    general:
      tool_trigers: {balance: lookup}
      tools: [lokup]
      guardrails: [politeness]
      max_iterations: many
tools:
  - {id: lookup, timeout_ms: 0}
  - {id: lookup}
"""


def test_every_problem_is_listed_in_the_order_of_the_file(problems):
    assert problems(WRONG) == [
        "flow.yaml:3: agent.router.kind: 'keywrd' is not a choice; did you mean keyword?",
        "flow.yaml:4: agent.router.default: there is no path 'genral'; did you mean general?",
        "flow.yaml:7: agent.paths.general.tool_trigers: unknown key; did you mean tool_triggers?",
        "flow.yaml:8: agent.paths.general.tools[0]: there is no tool 'lokup'; did you mean lookup?",
        "flow.yaml:9: agent.paths.general.guardrails[0]: there is no guardrail 'politeness'; "
        "no guardrails are declared",
        "flow.yaml:10: agent.paths.general.max_iterations: expected a whole number, got 'many'",
        "flow.yaml:12: tools[0].timeout_ms: must be at least 1, got 0",
        "flow.yaml:13: tools[1].id: 'lookup' is already taken by tools[0].id",
    ]


def test_a_function_bound_to_a_refused_name_is_no_second_problem(problems):
    [problem] = problems(MINIMAL + "tools: [{id: get.x, kind: function}]", tools={"get.x": lambda: 1})
    assert "tools[0].id: expected a name" in problem


def test_what_another_runtime_may_offer_is_left_to_deploy(read):
    foreign = {"llm": {"provider": "azure_openai"}, "stores": {"conversation": {"kind": "redis"}}}
    document = read(MINIMAL + yaml.safe_dump(foreign)).document
    assert {key: document[key] for key in foreign} == foreign


def test_json_has_lines_too(problems):
    text = json.dumps({"agent": {"paths": {"main": {"brain": "lmm"}}}}, indent="\t")
    assert problems(text)[0].startswith("flow.yaml:5: agent.paths.main.brain: 'lmm' is not a choice")


def test_a_mapping_is_checked_like_a_file():
    with pytest.raises(WorkflowLoadError) as raised:
        AgentSpec(yaml.safe_load(WRONG))
    assert len(raised.value.problems) == 8
    assert str(raised.value).startswith("agent.router.kind: 'keywrd'")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agent: {router: {rules: {b: [x]}}, paths: {a: {}}}", "agent.router.rules.b: there is no path 'b'"),
        ("agent: {paths: {a: {tool_triggers: {x: t}}}}", "tool_triggers.x: there is no tool 't'"),
        ("agent: {paths: {a: {skills: [s]}}}", "skills[0]: there is no skill 's'"),
        ("agent: {paths: {a: {brain: llm}}}", "'llm' needs a model"),
        ("agent: {paths: {a: {x-suspend-untill: ok}}}", "did you mean x-suspend-until?"),
        ("agent: {paths: {a: {verifier: {kind: regex}}}}", "pattern: this key is required with kind: regex"),
        ("agent: {paths: {2nd: {}}}", "agent.paths.2nd: expected a name"),
        ("agent: {paths: {}}", "agent.paths: must not be empty"),
        ("agnet: {paths: {a: {}}}", "agnet: unknown key; did you mean agent?"),
        ("agent: {paths: {a: {tools: [get.x]}}}\ntools: [{id: get.x}]", "tools[0].id: expected a name"),
        ("agent: {paths: {a: {skills: [a b]}}}\nskills: [{name: a b}]", "skills[0].name: expected a name"),
        (MINIMAL + "mcp: [{name: shop, url: 'localhost:1'}]", "mcp[0].url: expected a URL"),
        (MINIMAL + "llm: {provider: opnai}", "llm.provider: 'opnai' is not a choice; did you mean openai?"),
        (MINIMAL + "llm: {provider: ollama}", "llm.model: provider ollama needs the name of a model"),
        (MINIMAL + "embeddings: {provider: Ollama}", "did you mean ollama?"),
        (MINIMAL + "stores: {conversation: {kind: postgresql}}", "did you mean postgres?"),
        (MINIMAL + "runtime: {flnk: {parallelism: 2}}", "runtime.flnk: 'flnk' is not a choice"),
        (MINIMAL + "spec_version: agentic/v2", "'agentic/v2' is not a choice"),
        (MINIMAL + "saga: {steps: [{tool: t}]}", "saga.steps[0].tool: there is no tool 't'"),
        (MINIMAL + "tools: [{id: a, compensation: t}]", "tools[0].compensation: there is no tool 't'"),
        (MINIMAL + "timers: [{id: a, after_ms: 1, tool: t}]", "timers[0].tool: there is no tool 't'"),
        (MINIMAL + "policies: {tool_approval: {tools: [t]}}", "tool_approval.tools[0]: there is no tool 't'"),
        (MINIMAL + "policies: {limits: {tool_calls_per_day: {t: 1}}}", "there is no tool 't'"),
        (MINIMAL + "policies: {strict: yes}", "policies.strict: expected true or false, got 'yes'"),
        (MINIMAL + "policies: {retry: {max_attempts: 3}}", "has no effect with kind: none (the default)"),
        (MINIMAL + "tools: [{id: t, kind: http}]", "tools[0].url: this key is required with kind: http"),
        (MINIMAL + "tools: [{id: t, url: 'http://localhost'}]", "set kind: http"),
        (MINIMAL + "tools: {id: t}", "put it in [ ] or start it with a dash"),
        (MINIMAL + "tools: [{id: t, parameters: {type: objet}}]", "did you mean object?"),
        (MINIMAL + "tools: [{id: t, parameters: {$ref: 'other.json'}}]", "nothing is fetched"),
        (MINIMAL + "tools: [{id: t, parameters: {$ref: '#'}}]", "leads back to itself"),
        (MINIMAL + "cep: [{name: p, within: 5, pattern: [{}]}]", "within: has no effect without ts"),
        (MINIMAL + "a2a: [{name: p, workflow: {agent: {pats: {}}}}]", "a2a[0].workflow.agent.pats: unknown"),
    ],
)
def test_one_mistake_gets_one_message(problems, text, message):
    [problem] = problems(text)
    assert message in problem


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        (r"(unclosed", "not a valid RE2 regex"),
        (r"a(?=b)", "no lookahead"),
        (r"(a)\1", "no backreferences"),
        (r"\p{L}", r"uses \p"),
        (r"[\PL]", r"uses \P"),
        (r"a\B", r"uses \B"),
        (r"\C", r"uses \C"),
        (r"(?P<x>a)(?P<x>b)", "two groups named x"),
        (r"((a{100}){100}){100}", "not a valid RE2 regex"),
        ("[a-z]{1000}" * 30, "too large"),
        (r"[\x{1000}-\x{2000}]", "U+1C80 to U+1C88"),
    ],
    ids=lambda value: value[:24],
)
def test_a_regex_that_the_engines_would_read_differently_is_refused(problems, pattern, reason):
    [problem] = problems(f"{MINIMAL}guardrails: [{{kind: regex, deny: ['{pattern}']}}]")
    assert problem.startswith("flow.yaml:2: guardrails[0].deny[0]: ")
    assert reason in problem


@pytest.mark.parametrize("pattern", [r"\\p", r"\Q\B\E", r"(a+)+$", r"[а-я]+", r"\b\d{16}\b"])
def test_a_regex_that_only_looks_suspect_is_accepted(read, pattern):
    spec = read(f"{MINIMAL}guardrails: [{{kind: regex, deny: ['{pattern}']}}]")
    assert spec.document["guardrails"][0]["deny"] == [pattern]


@pytest.mark.parametrize(
    "text",
    [
        "llm: {provider: openai, api_key: hunter2}",
        "tools: [{id: t, kind: http, url: 'localhost/?key=hunter2'}]",
        "tools: [{id: t, kind: http, url: 'http://localhost', auth: {bearer: hunter2}}]",
        "stores: {conversation: {password: [hunter2]}}",
        "stores: {conversation: {password: 'hunter2}}",
    ],
)
def test_a_message_never_quotes_what_may_be_a_secret(problems, text):
    assert "hunter2" not in " ".join(problems(MINIMAL + text))


def test_a_setting_that_is_switched_off_gets_a_note(read):
    assert read(MINIMAL + "policies: {retry: {kind: none, jitter: true}}").notes == [
        "flow.yaml:2: policies.retry.jitter: has no effect with kind: none"
    ]


def test_a_spec_shares_nothing_with_its_source():
    source = {"agent": {"paths": {"main": {"tools": []}}}}
    spec = AgentSpec(source)
    source["agent"]["paths"]["main"]["tools"].append("late")
    assert spec.document == {"agent": {"paths": {"main": {"tools": []}}}}


def _places(node, key=()):
    for name, item in node.items() if isinstance(node, dict) else enumerate(node):
        yield (*key, name)
        if isinstance(item, dict | list):
            yield from _places(item, (*key, name))


SAMPLES = [load(file).document for file in sorted((ROOT / "examples").glob("*.yaml"))]
ODD_VALUES = [None, True, 0, -1, 2.5, 2**70, "", "x", "a b", [], [None], ["x"], [[]], [{}], {}, {"x": None}]


@st.composite
def damaged(draw):
    document = copy.deepcopy(draw(st.sampled_from(SAMPLES)))
    *way, last = draw(st.sampled_from(list(_places(document))))
    holder = document
    for part in way:
        holder = holder[part]
    holder[last] = draw(st.sampled_from(ODD_VALUES))
    return document


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(damaged())
def test_any_damage_is_judged_as_the_schema_judges_it_and_nothing_else_is_raised(document):
    found = Problems(Tree(document), None)
    well_shaped(copy.deepcopy(document), found)
    if Draft202012Validator(schema()).is_valid(document):
        found.raise_any()
    else:
        with pytest.raises(ValidationError):
            found.raise_any()
    try:
        AgentSpec(document)
    except ValidationError as error:
        assert error.problems
