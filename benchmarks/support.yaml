# The benchmark's agent. workload.py states the same rules for the peers.
spec_version: agentic/v1

agent:
  id: help-desk
  router:
    kind: keyword
    default: general
    rules:
      billing: [balance, charge, refund]
      account: [login, password]
  paths:
    billing:
      tools: [lookup_charge]
      tool_triggers: {balance: lookup_charge}
    account: {}
    general: {}

tools:
  - id: lookup_charge
    kind: constant
    value: 42.5

guardrails:
  - kind: regex
    deny: ["ignore (all|previous)"]
