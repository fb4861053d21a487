SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.fsm_alerts (
    id bigint NOT NULL,
    instance_uid bigint NOT NULL,
    kind text NOT NULL,
    episode bigint NOT NULL,
    process text NOT NULL,
    state text NOT NULL,
    error_type text NOT NULL,
    message text NOT NULL,
    since bigint NOT NULL,
    checked_version bigint NOT NULL,
    opened_at bigint,
    resolved_at bigint,
    abandon_at bigint,
    repeat_every bigint,
    notify_at bigint,
    notified_at bigint,
    acknowledged_by text,
    acknowledged_at bigint,
    note text
);
CREATE SEQUENCE public.fsm_alerts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_alerts_id_seq OWNED BY public.fsm_alerts.id;
CREATE TABLE public.fsm_audit (
    seq bigint NOT NULL,
    txid bigint DEFAULT ((pg_current_xact_id())::text)::bigint,
    instance_uid bigint NOT NULL,
    version bigint NOT NULL,
    at bigint NOT NULL,
    trigger text NOT NULL,
    from_state text,
    to_state text NOT NULL,
    from_status text,
    to_status text NOT NULL,
    actor text NOT NULL,
    note text,
    stayed bigint,
    detail text NOT NULL
);
CREATE TABLE public.fsm_instances (
    uid bigint NOT NULL,
    id text NOT NULL,
    nonce text NOT NULL,
    process text NOT NULL,
    revision integer NOT NULL,
    state text NOT NULL,
    status text NOT NULL,
    reason text,
    version bigint NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    lease text,
    due_at bigint,
    ready_at bigint,
    step text,
    lookup text,
    pool text,
    wake_at bigint,
    awaited_until bigint,
    status_since bigint NOT NULL,
    watch_at bigint,
    expires_at bigint,
    error_type text,
    parent_uid bigint,
    root_uid bigint,
    path text,
    kin text,
    trace text,
    progress text NOT NULL,
    CONSTRAINT fsm_instances_final_rests CHECK (((status <> ALL (ARRAY['completed'::text, 'cancelled'::text])) OR ((due_at IS NULL) AND (ready_at IS NULL)))),
    CONSTRAINT fsm_instances_lease_ends CHECK (((lease IS NULL) OR ((due_at IS NOT NULL) AND (ready_at IS NULL)))),
    CONSTRAINT fsm_instances_status CHECK (
CASE status
    WHEN 'running'::text THEN ((reason IS NOT NULL) AND ((reason = 'executing'::text) OR (reason = 'ready'::text) OR (reason = 'retrying'::text) OR (reason = 'undoing'::text)))
    WHEN 'paused'::text THEN ((reason IS NOT NULL) AND ((reason = 'waiting'::text) OR (reason = 'children'::text) OR (reason = 'operator'::text)))
    ELSE ((reason IS NULL) AND ((status = 'started'::text) OR (status = 'error'::text) OR (status = 'completed'::text) OR (status = 'cancelled'::text)))
END)
);
CREATE VIEW public.fsm_audit_log AS
 SELECT i.id AS instance_id,
    i.process,
    a.version,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((a.at)::double precision * '00:00:00.000001'::interval)) AS at,
    a.trigger,
    a.from_state,
    a.to_state,
    a.from_status,
    a.to_status,
    a.actor,
    a.note,
    a.detail
   FROM (public.fsm_audit a
     JOIN public.fsm_instances i ON ((i.uid = a.instance_uid)));
CREATE SEQUENCE public.fsm_audit_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_audit_seq_seq OWNED BY public.fsm_audit.seq;
CREATE TABLE public.fsm_branches (
    instance_uid bigint NOT NULL,
    visit bigint NOT NULL,
    "position" bigint NOT NULL,
    branch_uid bigint NOT NULL,
    branch_id text NOT NULL,
    standing text NOT NULL,
    failure text
);
CREATE TABLE public.fsm_checkpoints (
    instance_uid bigint NOT NULL,
    visit bigint NOT NULL,
    kind text NOT NULL,
    version bigint NOT NULL,
    read_as text,
    state text NOT NULL,
    step text NOT NULL,
    attempt integer NOT NULL,
    idempotency_key text NOT NULL,
    started_at bigint NOT NULL,
    finished_at bigint NOT NULL,
    args text NOT NULL,
    result text NOT NULL,
    CONSTRAINT fsm_checkpoints_kind CHECK ((kind = ANY (ARRAY['run'::text, 'undo'::text])))
);
CREATE TABLE public.fsm_deliveries (
    notification_id bigint NOT NULL,
    sink text NOT NULL
);
CREATE TABLE public.fsm_event_keys (
    instance_uid bigint NOT NULL,
    name text NOT NULL,
    key text NOT NULL
);
CREATE TABLE public.fsm_frames (
    instance_uid bigint NOT NULL,
    digest text NOT NULL,
    value text NOT NULL
);
CREATE SEQUENCE public.fsm_instances_uid_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_instances_uid_seq OWNED BY public.fsm_instances.uid;
CREATE TABLE public.fsm_labels (
    instance_uid bigint NOT NULL,
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.fsm_letters (
    seq bigint NOT NULL,
    instance_uid bigint NOT NULL,
    sender_uid bigint NOT NULL,
    sent_at bigint NOT NULL,
    is_parked integer NOT NULL,
    kind text NOT NULL,
    body text NOT NULL
);
CREATE SEQUENCE public.fsm_letters_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_letters_seq_seq OWNED BY public.fsm_letters.seq;
CREATE TABLE public.fsm_mailbox (
    instance_uid bigint NOT NULL,
    version bigint NOT NULL,
    name text NOT NULL,
    actor text NOT NULL,
    note text,
    sent_at bigint NOT NULL,
    lapses_at bigint,
    data text NOT NULL
);
CREATE TABLE public.fsm_notifications (
    id bigint NOT NULL,
    cause text NOT NULL,
    created_at bigint NOT NULL,
    is_recovery integer NOT NULL,
    still_open integer NOT NULL,
    body text NOT NULL
);
CREATE SEQUENCE public.fsm_notifications_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_notifications_id_seq OWNED BY public.fsm_notifications.id;
CREATE TABLE public.fsm_pools (
    name text NOT NULL,
    process text NOT NULL,
    concurrency integer,
    rate text,
    gap bigint NOT NULL,
    slack bigint NOT NULL,
    next_at bigint NOT NULL
);
CREATE TABLE public.fsm_revisions (
    process text NOT NULL,
    revision integer NOT NULL,
    digest text NOT NULL,
    definition text NOT NULL,
    created_at bigint NOT NULL
);
CREATE TABLE public.fsm_schedules (
    process text NOT NULL,
    key text NOT NULL,
    revision integer NOT NULL,
    next_at bigint,
    last_id text
);
CREATE TABLE public.fsm_schema_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.fsm_sinks (
    sink text NOT NULL,
    since bigint NOT NULL,
    lease text,
    leased_until bigint NOT NULL
);
CREATE TABLE public.fsm_stamps (
    name text NOT NULL,
    at bigint NOT NULL
);
CREATE TABLE public.fsm_undos (
    seq bigint NOT NULL,
    instance_uid bigint NOT NULL,
    origin_uid bigint NOT NULL,
    is_urgent integer NOT NULL,
    visit bigint NOT NULL,
    state text NOT NULL,
    idempotency_key text NOT NULL,
    args text
);
CREATE SEQUENCE public.fsm_undos_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fsm_undos_seq_seq OWNED BY public.fsm_undos.seq;
CREATE TABLE public.fsm_values (
    instance_uid bigint NOT NULL,
    name text NOT NULL,
    value text NOT NULL
);
ALTER TABLE ONLY public.fsm_alerts ALTER COLUMN id SET DEFAULT nextval('public.fsm_alerts_id_seq'::regclass);
ALTER TABLE ONLY public.fsm_audit ALTER COLUMN seq SET DEFAULT nextval('public.fsm_audit_seq_seq'::regclass);
ALTER TABLE ONLY public.fsm_instances ALTER COLUMN uid SET DEFAULT nextval('public.fsm_instances_uid_seq'::regclass);
ALTER TABLE ONLY public.fsm_letters ALTER COLUMN seq SET DEFAULT nextval('public.fsm_letters_seq_seq'::regclass);
ALTER TABLE ONLY public.fsm_notifications ALTER COLUMN id SET DEFAULT nextval('public.fsm_notifications_id_seq'::regclass);
ALTER TABLE ONLY public.fsm_undos ALTER COLUMN seq SET DEFAULT nextval('public.fsm_undos_seq_seq'::regclass);
INSERT INTO public.fsm_audit VALUES (1, 727, 1, 1, 1893456000000000, 'start', NULL, 'fan', NULL, 'paused', 'operator', NULL, NULL, '{}');
INSERT INTO public.fsm_audit VALUES (2, 728, 1, 2, 1893456000000000, 'branch', 'fan', 'fan', 'paused', 'paused', 'engine', NULL, NULL, '{"fan":{"total":1,"needed":1,"detached":false},"branches":{"started":1}}');
INSERT INTO public.fsm_audit VALUES (3, 728, 2, 1, 1893456000000000, 'start', NULL, 'x', NULL, 'started', 'operator', NULL, NULL, '{"parent":"i"}');
INSERT INTO public.fsm_audit VALUES (4, 729, 2, 2, 1893456000000000, 'begin', 'x', 'x', 'started', 'running', 'worker:host:3731', NULL, NULL, '{"began":{"step":"charge","attempt":1}}');
INSERT INTO public.fsm_audit VALUES (5, 730, 2, 3, 1893456006000000, 'next', 'x', 'done', 'running', 'completed', 'worker:host:3731', NULL, 6000000, '{"step":"charge","attempt":1,"checkpoint":{"visit":1,"kind":"run"}}');
INSERT INTO public.fsm_audit VALUES (6, 730, 1, 3, 1893456006000000, 'timer', 'fan', 'fee', 'paused', 'paused', 'engine', NULL, 6000000, '{"timer":0,"due_at":{"$datetime":"2030-01-01T00:00:05+00:00"}}');
INSERT INTO public.fsm_audit VALUES (7, 731, 1, 4, 1893456006000000, 'branch', 'fee', 'fee', 'paused', 'paused', 'engine', NULL, NULL, '{"branches":{"completed_late":1}}');
INSERT INTO public.fsm_audit VALUES (8, 732, 1, 5, 1893456006000000, 'begin', 'fee', 'fee', 'paused', 'running', 'worker:host:3731', NULL, NULL, '{"began":{"step":"refund","attempt":1,"of":"i.x.9b15552"}}');
INSERT INTO public.fsm_audit VALUES (9, 733, 1, 6, 1893456006000000, 'begin', 'fee', 'fee', 'running', 'running', 'worker:host:3731', NULL, NULL, '{"step":"refund","attempt":1,"of":"i.x.9b15552","checkpoint":{"visit":3,"kind":"undo"},"began":{"step":"charge","attempt":1}}');
INSERT INTO public.fsm_audit VALUES (10, 734, 1, 7, 1893456012000000, 'next', 'fee', 'wait', 'running', 'paused', 'worker:host:3731', NULL, 6000000, '{"step":"charge","attempt":1,"checkpoint":{"visit":3,"kind":"run"}}');
INSERT INTO public.fsm_branches VALUES (1, 1, 0, 2, 'i.x.9b15552', 'surplus', NULL);
INSERT INTO public.fsm_checkpoints VALUES (2, 1, 'run', 3, 'x', 'x', 'charge', 1, '94e0a67c95a874640b278738-1', 1893456000000000, 1893456006000000, '{"amount":100}', '"r"');
INSERT INTO public.fsm_checkpoints VALUES (1, 3, 'undo', 6, NULL, 'x', 'refund', 1, '94e0a67c95a874640b278738-1-undo', 1893456006000000, 1893456006000000, '{"amount":100}', 'null');
INSERT INTO public.fsm_checkpoints VALUES (1, 3, 'run', 7, 'fee', 'fee', 'charge', 1, '9b155533be3530926270f9d9-3', 1893456006000000, 1893456012000000, '{"amount":7}', '"r"');
INSERT INTO public.fsm_frames VALUES (1, 'cd65ea2c2ad99e94a85b1b6df72efef9', '["x"]');
INSERT INTO public.fsm_instances VALUES (2, 'i.x.9b15552', '94e0a67c95a874640b278738', 'p', 1, 'done', 'completed', NULL, 3, 1893456000000000, 1893456006000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456006000000, NULL, NULL, NULL, 1, 1, 'fan/x', '{"parent_id":"i","state":"fan","visit":1,"position":0,"depth":1,"name":"x","ancestors":[1],"covered_until":1893456005000000}', NULL, '{"visit":2,"entered_at":1893456006000000,"entered_version":3,"state_since":1893456006000000,"state_version":3,"moved_at":1893456006000000,"moved_version":3,"not_before":1893456006000000,"moves_in_a_row":1,"has_rested":true,"is_set_up":true,"reported":"counted"}');
INSERT INTO public.fsm_instances VALUES (1, 'i', '9b155533be3530926270f9d9', 'p', 1, 'wait', 'paused', 'waiting', 7, 1893456000000000, 1893456012000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1893456012000000, 1893542412000000, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"visit":4,"entered_at":1893456012000000,"entered_version":7,"state_since":1893456012000000,"state_version":7,"moved_at":1893456012000000,"moved_version":7,"not_before":1893456012000000,"is_set_up":true,"undos_owed":1,"frozen":{"input":"","vars":""}}');
INSERT INTO public.fsm_revisions VALUES ('p', 1, '87d16776b1b47fb03ef1246e29cd633841f18fcad8f0eb5b304f9c04d6c61262', '{"name":"p","initial":"fan","states":{"fan":{"parallel":{"x":{"run":"charge","args":{"amount":100},"undo":{"run":"refund"}}},"next":[{"to":"done"}],"after":[{"to":"fee","delay":{"$microseconds":5000000}}]},"fee":{"run":"charge","args":{"amount":7},"undo":{"run":"refund"},"next":[{"to":"wait"}]},"wait":{"on":{"go":[{"to":"done"}]}},"done":{"end":"completed"}}}', 1893456000000000);
INSERT INTO public.fsm_schema_version VALUES ('0001');
INSERT INTO public.fsm_undos VALUES (2, 1, 1, 0, 3, 'fee', '9b155533be3530926270f9d9-3', NULL);
INSERT INTO public.fsm_values VALUES (2, 'output', '"r"');
SELECT pg_catalog.setval('public.fsm_alerts_id_seq', 1, false);
SELECT pg_catalog.setval('public.fsm_audit_seq_seq', 10, true);
SELECT pg_catalog.setval('public.fsm_instances_uid_seq', 2, true);
SELECT pg_catalog.setval('public.fsm_letters_seq_seq', 2, true);
SELECT pg_catalog.setval('public.fsm_notifications_id_seq', 1, false);
SELECT pg_catalog.setval('public.fsm_undos_seq_seq', 2, true);
ALTER TABLE ONLY public.fsm_alerts
    ADD CONSTRAINT fsm_alerts_pk PRIMARY KEY (id);
ALTER TABLE ONLY public.fsm_audit
    ADD CONSTRAINT fsm_audit_pk PRIMARY KEY (seq);
ALTER TABLE ONLY public.fsm_audit
    ADD CONSTRAINT fsm_audit_version UNIQUE (instance_uid, version);
ALTER TABLE ONLY public.fsm_branches
    ADD CONSTRAINT fsm_branches_pk PRIMARY KEY (instance_uid, visit, "position");
ALTER TABLE ONLY public.fsm_checkpoints
    ADD CONSTRAINT fsm_checkpoints_pk PRIMARY KEY (instance_uid, visit, kind);
ALTER TABLE ONLY public.fsm_deliveries
    ADD CONSTRAINT fsm_deliveries_pk PRIMARY KEY (notification_id, sink);
ALTER TABLE ONLY public.fsm_event_keys
    ADD CONSTRAINT fsm_event_keys_pk PRIMARY KEY (instance_uid, name, key);
ALTER TABLE ONLY public.fsm_frames
    ADD CONSTRAINT fsm_frames_pk PRIMARY KEY (instance_uid, digest);
ALTER TABLE ONLY public.fsm_instances
    ADD CONSTRAINT fsm_instances_id UNIQUE (id);
ALTER TABLE ONLY public.fsm_instances
    ADD CONSTRAINT fsm_instances_pk PRIMARY KEY (uid);
ALTER TABLE ONLY public.fsm_labels
    ADD CONSTRAINT fsm_labels_pk PRIMARY KEY (instance_uid, name);
ALTER TABLE ONLY public.fsm_letters
    ADD CONSTRAINT fsm_letters_pk PRIMARY KEY (seq);
ALTER TABLE ONLY public.fsm_mailbox
    ADD CONSTRAINT fsm_mailbox_pk PRIMARY KEY (instance_uid, version);
ALTER TABLE ONLY public.fsm_notifications
    ADD CONSTRAINT fsm_notifications_pk PRIMARY KEY (id);
ALTER TABLE ONLY public.fsm_pools
    ADD CONSTRAINT fsm_pools_pk PRIMARY KEY (name);
ALTER TABLE ONLY public.fsm_revisions
    ADD CONSTRAINT fsm_revisions_digest UNIQUE (process, digest);
ALTER TABLE ONLY public.fsm_revisions
    ADD CONSTRAINT fsm_revisions_pk PRIMARY KEY (process, revision);
ALTER TABLE ONLY public.fsm_schedules
    ADD CONSTRAINT fsm_schedules_pk PRIMARY KEY (process, key);
ALTER TABLE ONLY public.fsm_schema_version
    ADD CONSTRAINT fsm_schema_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.fsm_sinks
    ADD CONSTRAINT fsm_sinks_pk PRIMARY KEY (sink);
ALTER TABLE ONLY public.fsm_stamps
    ADD CONSTRAINT fsm_stamps_pk PRIMARY KEY (name);
ALTER TABLE ONLY public.fsm_undos
    ADD CONSTRAINT fsm_undos_pk PRIMARY KEY (seq);
ALTER TABLE ONLY public.fsm_values
    ADD CONSTRAINT fsm_values_pk PRIMARY KEY (instance_uid, name);
CREATE INDEX fsm_alerts_by_instance ON public.fsm_alerts USING btree (instance_uid);
CREATE UNIQUE INDEX fsm_alerts_open ON public.fsm_alerts USING btree (instance_uid, kind, episode) WHERE (resolved_at IS NULL);
CREATE INDEX fsm_alerts_to_tell ON public.fsm_alerts USING btree (notify_at) WHERE (notify_at IS NOT NULL);
CREATE INDEX fsm_audit_by_actor ON public.fsm_audit USING btree (actor, at, seq);
CREATE INDEX fsm_audit_by_from_state ON public.fsm_audit USING btree (from_state, at, seq);
CREATE INDEX fsm_audit_by_time ON public.fsm_audit USING btree (at, seq);
CREATE INDEX fsm_audit_by_to_state ON public.fsm_audit USING btree (to_state, at, seq);
CREATE INDEX fsm_audit_by_transaction ON public.fsm_audit USING btree (txid) WHERE (txid IS NOT NULL);
CREATE INDEX fsm_audit_endings ON public.fsm_audit USING btree (at, to_status, instance_uid) WHERE (((to_status = 'completed'::text) OR (to_status = 'cancelled'::text) OR (to_status = 'error'::text)) AND ((from_status IS NULL) OR (from_status <> to_status)));
CREATE INDEX fsm_branches_by_standing ON public.fsm_branches USING btree (instance_uid, visit, standing, "position");
CREATE UNIQUE INDEX fsm_checkpoints_latest ON public.fsm_checkpoints USING btree (instance_uid, read_as) WHERE (read_as IS NOT NULL);
CREATE INDEX fsm_instances_by_parent ON public.fsm_instances USING btree (parent_uid, uid) WHERE (parent_uid IS NOT NULL);
CREATE INDEX fsm_instances_by_process ON public.fsm_instances USING btree (process, uid);
CREATE INDEX fsm_instances_by_root ON public.fsm_instances USING btree (root_uid) WHERE (root_uid IS NOT NULL);
CREATE INDEX fsm_instances_by_status ON public.fsm_instances USING btree (status, uid);
CREATE INDEX fsm_instances_due ON public.fsm_instances USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX fsm_instances_expiring ON public.fsm_instances USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX fsm_instances_pooled ON public.fsm_instances USING btree (pool, ready_at, uid) WHERE (pool IS NOT NULL);
CREATE INDEX fsm_instances_ready ON public.fsm_instances USING btree (ready_at, uid) WHERE ((ready_at IS NOT NULL) AND (pool IS NULL));
CREATE INDEX fsm_instances_watched ON public.fsm_instances USING btree (watch_at) WHERE (watch_at IS NOT NULL);
CREATE INDEX fsm_labels_by_value ON public.fsm_labels USING btree (name, value, instance_uid);
CREATE INDEX fsm_letters_by_recipient ON public.fsm_letters USING btree (instance_uid, seq);
CREATE INDEX fsm_notifications_by_cause ON public.fsm_notifications USING btree (cause, id);
CREATE INDEX fsm_undos_by_instance ON public.fsm_undos USING btree (instance_uid, seq);
