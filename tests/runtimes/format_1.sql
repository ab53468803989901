-- A store in format 1, as version 0.1.0 wrote it. Never regenerate it: add a sample for each new format.
CREATE TABLE agentic_facts (
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    fact TEXT NOT NULL,
    PRIMARY KEY (owner, name)
);
INSERT INTO "agentic_facts" VALUES('ada','city','["city","Tromsø"]');
CREATE TABLE agentic_format (version INTEGER NOT NULL);
INSERT INTO "agentic_format" VALUES(1);
CREATE TABLE agentic_heads (
    conversation TEXT NOT NULL PRIMARY KEY,
    long_id TEXT,
    incarnation BIGINT NOT NULL,
    next_sequence BIGINT NOT NULL,
    updated_ms BIGINT NOT NULL,
    unfinished TEXT,
    needs_recovery INTEGER NOT NULL,
    wake_at_ms BIGINT,
    snapshot TEXT
);
INSERT INTO "agentic_heads" VALUES('c1',NULL,7190428185271273408,13,0,NULL,0,1000,'{"next_sequence":13,"turn_count":2,"message_count":2,"owner":{"user_id":"ada"},"timers":{"nudge":{"timer_id":"nudge","clock":"processing","due_ms":1000,"wake":true}}}');
INSERT INTO "agentic_heads" VALUES('50%0025 %0000',NULL,742963123493621850,3,0,'%#0afa5eb0871c38e72e8dfed71861ecde977c9635456a24bc289c0edeae50e1cc',1,1000,'{"next_sequence":3,"turn_count":1,"unfinished":"tttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttt","owner":{"user_id":"anonymous"},"timers":{"nudge":{"timer_id":"nudge","clock":"processing","due_ms":1000,"wake":true}}}');
CREATE TABLE agentic_pending (
    conversation TEXT NOT NULL,
    turn TEXT NOT NULL,
    since_ms BIGINT NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (conversation, turn)
);
INSERT INTO "agentic_pending" VALUES('c1','t2',0,'{"until":"tool_approval","tool":"pay","index":0,"args":{"user":"ada"},"message":"The call to ''pay'' needs approval.","options":[{"label":"Approve","payload":{"approved":true,"question":12}},{"label":"Deny","payload":{"approved":false,"question":12}}],"conversation_id":"c1","turn_id":"t2","question":12,"since_ms":0}');
CREATE TABLE agentic_segments (
    conversation TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    turn TEXT NOT NULL,
    long_id TEXT,
    timestamp_ms BIGINT NOT NULL,
    events TEXT NOT NULL,
    PRIMARY KEY (conversation, sequence)
);
INSERT INTO "agentic_segments" VALUES('c1',0,'t1',NULL,0,'[["turn_received",{"turn_id":"t1","text":"look","user_id":"ada","metadata":{}}],["timer_scheduled",{"timer_id":"nudge","clock":"processing","due_ms":1000,"wake":true}],["routed",{"path":"main"}],["brain_started",{"brain":"rule"}]]');
INSERT INTO "agentic_segments" VALUES('c1',4,'t1',NULL,0,'[["tool_intent",{"tool":"look","index":0,"args":{"user":"ada"},"effect":"read","idempotency_key":"4dce4871000d3c792626309090b13fe70a301367eb3686841299da15556a6340"}],["tool_called",{"tool":"look","index":0,"attempt":1,"args":{"user":"ada"},"result":{"total":42.5}}],["reply_drafted",{"reply":"[main] look returned {\"total\": 42.5}"}],["memory_written",{"messages":[{"role":"user","content":"look"},{"role":"assistant","content":"[main] look returned {\"total\": 42.5}"}]}],["turn_completed",{"reply":"[main] look returned {\"total\": 42.5}"}]]');
INSERT INTO "agentic_segments" VALUES('c1',9,'t2',NULL,0,'[["turn_received",{"turn_id":"t2","text":"pay","user_id":"ada","metadata":{}}],["routed",{"path":"main"}],["brain_started",{"brain":"rule"}],["turn_suspended",{"until":"tool_approval","tool":"pay","index":0,"args":{"user":"ada"},"message":"The call to ''pay'' needs approval.","options":[{"label":"Approve","payload":{"approved":true,"question":12}},{"label":"Deny","payload":{"approved":false,"question":12}}]}]]');
INSERT INTO "agentic_segments" VALUES('50%0025 %0000',0,'%#0afa5eb0871c38e72e8dfed71861ecde977c9635456a24bc289c0edeae50e1cc','tttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttt',0,'[["turn_received",{"turn_id":"tttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttt","text":"hello","user_id":"anonymous","metadata":{}}],["timer_scheduled",{"timer_id":"nudge","clock":"processing","due_ms":1000,"wake":true}],["routed",{"path":"main"}]]');
CREATE TABLE agentic_usage (
    meter TEXT NOT NULL,
    charge TEXT NOT NULL,
    at_ms BIGINT NOT NULL,
    amount DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (meter, charge)
);
INSERT INTO "agentic_usage" VALUES('tool:look/ada','315d8145207ab97e5b1819d2d91464c2779934c0f4dff652e3c8736f008dc4ec',0,1.0);
CREATE INDEX agentic_heads_recovery ON agentic_heads (conversation) WHERE needs_recovery = 1;
CREATE INDEX agentic_heads_wake ON agentic_heads (wake_at_ms) WHERE wake_at_ms IS NOT NULL;
CREATE INDEX agentic_segments_turn ON agentic_segments (conversation, turn, sequence);
CREATE INDEX agentic_usage_window ON agentic_usage (meter, at_ms);
