# A support desk that needs no model and no server: keywords route, rules answer, and a refund waits for a person.
#   agentic chat examples/support.yaml
spec_version: agentic/v1

agent:
  id: support
  router:
    default: general
    rules:
      refunds: [refund, money back]
      billing: [balance, invoice]
  paths:
    refunds:
      tools: [issue_refund]
      tool_triggers: {refund: issue_refund, money back: issue_refund}
    billing:
      tools: [get_balance]
      tool_triggers: {balance: get_balance}
    general:
      tools: []

tools:
  - {id: get_balance, kind: constant, value: 118.4}
  - {id: issue_refund, kind: constant, value: refund issued}

retrieval:
  kb:
    - {id: hours, text: "The desk is open from 9 to 17, Monday to Friday."}
    - {id: invoices, text: "An invoice is sent by email on the first day of each month."}
    - {id: shipping, text: "Shipping takes two to four working days."}

guardrails:
  - {kind: regex, deny: ['\b(\d[ -]?){15}\d\b'], reason: Please do not send card numbers.}

policies:
  tool_approval: {tools: [issue_refund]}
