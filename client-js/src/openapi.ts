// Generated from the OpenAPI document by `make types-js`.
export interface paths {
    "/escalations/{escalation_id}": {
        parameters: {
        };
        get: operations["read_escalation"];
    };
    "/remediations": {
        parameters: {
        };
        get: operations["poll"];
    };
    "/remediations/{remediation_id}": {
        parameters: {
        };
        get: operations["read_remediation"];
    };
    "/transactions/{transaction_id}": {
        parameters: {
        };
        get: operations["read_transaction"];
        put: operations["record_transaction"];
    };
    "/escalations": {
        parameters: {
        };
        post: operations["hand_over"];
    };
    "/permits": {
        parameters: {
        };
        post: operations["request_permit"];
    };
    "/permits/{permit_id}/result": {
        parameters: {
        };
        post: operations["report_permit_result"];
    };
    "/remediations/{remediation_id}/cannot-start": {
        parameters: {
        };
        post: operations["report_cannot_start"];
    };
    "/remediations/{remediation_id}/result": {
        parameters: {
        };
        post: operations["report_result"];
    };
    "/remediations/{remediation_id}/start": {
        parameters: {
        };
        post: operations["start"];
    };
}
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        Amount: {
            value: string;
            currency: string;
        };
        AttemptForm: {
            id: string | null;
            at: string;
            counted_at: string;
            unapproved: components["schemas"]["Unapproved"] | null;
            outcome: components["schemas"]["AttemptOutcome"];
            gained: boolean;
            idempotency_key: string | null;
            input: unknown;
            status_code: number | null;
            error: string | null;
            response: unknown;
        };
        AttemptOutcome: "succeeded" | "timeout" | "error" | "unknown" | "rejected" | "not_sent";
        Authority: {
            granted_by: string | null;
            scope: string | null;
            expires_at: string | null;
        };
        CannotStart: {
            reason: components["schemas"]["Hindrance"];
        };
        CheckForm: {
            id: string | null;
            number: number;
            withdrawn: boolean;
            withdraws: number | null;
            at: string;
            counted_at: string;
            method: components["schemas"]["CheckMethod"];
            result: components["schemas"]["CheckResult"];
            duplicate: boolean;
            authoritative: boolean;
            lag_seconds: number;
            reference: string | null;
            detail: string | null;
            by: string | null;
            connection: string | null;
            link: string | null;
            found: unknown;
        };
        CheckMethod: "status_endpoint" | "client_reference" | "record_read" | "manual" | "search" | "self_report";
        CheckResult: "present" | "absent" | "differs" | "undone" | "inconclusive";
        EscalationForm: {
            id: string;
            url: string;
            key: string;
            agent: string;
            agent_original_name: string;
            title: string;
            summary: string | null;
            reason: components["schemas"]["Reason"];
            severity: components["schemas"]["Severity"];
            state: components["schemas"]["State"];
            outcome: components["schemas"]["Outcome"] | null;
            queue: string;
            routed_by: components["schemas"]["RoutedBy"];
            rule: string | null;
            assignee: string | null;
            held_until: string | null;
            claim_due_at: string | null;
            close_due_at: string | null;
            revision: number;
            failed_step: string;
            verdict: components["schemas"]["Verdict"];
            patterns: components["schemas"]["Pattern"][];
            pattern_facts: {
                [key: string]: string[];
            };
            origin: components["schemas"]["Origin"];
            follows: string | null;
            checklist: {
                [key: string]: boolean;
            };
            stopped: components["schemas"]["Stopped"] | null;
            remediations: components["schemas"]["Kind"][];
            remediation: components["schemas"]["RemediationForm"] | null;
            account: string;
            warnings: string[];
            transaction: components["schemas"]["TransactionForm"];
            paused_actions: components["schemas"]["PausedActionForm"][];
            state_snapshot: unknown;
            created_at: string;
            closed_at: string | null;
            signed_off_at: string | null;
            in_question: boolean;
            erased_at: string | null;
        };
        EscalationInBrief: {
            id: string;
            key: string;
            origin: components["schemas"]["Origin"];
            state: components["schemas"]["State"];
        };
        ExpectationForm: {
            id: string;
            description: string | null;
            system: string | null;
            step: string | null;
            expected: unknown;
            observed: unknown;
            observed_at: string | null;
            met: boolean;
            outdated: boolean;
        };
        FieldProblem: {
            path: string;
            detail: string;
        };
        Handoff: {
            key: string | number;
            title: string;
            summary?: string;
            reason?: components["schemas"]["Reason"];
            severity?: components["schemas"]["Severity"];
            failed_step?: string | number;
            remediations?: components["schemas"]["Kind"][] | null;
            paused_actions?: components["schemas"]["PostedPausedAction"][];
            state_snapshot?: unknown;
            callback_url?: string;
            resume?: unknown;
            transaction?: components["schemas"]["PostedTransaction"];
            later_evidence?: components["schemas"]["NewEvidence"][];
        };
        HeldEvidence: {
            step: string;
            undoes: string | null;
            attempts: string[];
            checks: string[];
            disproved: string[];
            editable: {
                [key: string]: unknown;
            };
        };
        Hindrance: "no_record" | "no_code" | "code_fails";
        Idempotency: {
            key: string;
            expires_at: string | null;
            replays_errors: boolean;
        };
        Instruction: {
            id: string;
            kind: components["schemas"]["Kind"];
            escalation_id: string;
            key: string;
            transaction_id: string;
            reason: string | null;
            decided_by: string | null;
            resume: unknown;
            run: components["schemas"]["StepToRun"][];
            steps: components["schemas"]["StepStanding"][];
            act_before: string | null;
            started_at?: string | null;
            held?: components["schemas"]["HeldEvidence"][];
        };
        Kind: "verify" | "retry" | "confirm" | "approve" | "skip" | "compensate" | "reject" | "abort";
        NewEvidence: {
            steps?: components["schemas"]["PostedStep"][];
            expectations?: components["schemas"]["PostedExpectation"][];
        };
        Noted: {
            is_recorded: boolean;
        };
        Origin: "handoff" | "silence" | "late_evidence" | "conflict";
        Outcome: "verified" | "reported" | "skipped" | "resumed" | "compensated" | "partly_compensated" | "compensation_reported" | "rejected" | "aborted" | "superseded" | "withdrawn" | "happened" | "did_not_happen" | "attested" | "unknown";
        Pattern: "premature_commitment" | "duplicate_commitment" | "split_truth" | "silent_incompletion";
        PausedActionForm: {
            id: string;
            name: string | null;
            destination: string | null;
            input: unknown;
            consequence: string | null;
            irreversible: boolean;
            editable: string[];
            needs_approval: boolean;
            state: components["schemas"]["StepState"];
        };
        PermitForm: {
            id: string;
            idempotency_key: string;
            act_before: string;
            seconds: number;
            warnings: string[];
        };
        PermitOut: {
            at: string;
            act_before: string;
        };
        PermitRefusal: {
            title: string;
            status: number;
            code: "input_differs" | "already_applied" | "escalated" | "in_progress" | "in_doubt" | "unsafe" | "conflict" | "evidence_conflict";
            detail: string;
            state?: components["schemas"]["StepState"];
            verdict?: components["schemas"]["Verdict"];
            edits?: {
                [key: string]: unknown;
            };
            reference?: string | null;
            response?: unknown;
            escalation_id?: string;
            retry_after?: number;
            settled_at?: string | null;
        };
        PermitRequest: {
            transaction: components["schemas"]["PermitTransaction"];
            step: components["schemas"]["PostedStep"];
            runner: string | number;
            seconds?: number;
            touches?: (string | number)[];
            remediation?: string | null;
            claim_holder?: string | number;
        };
        PermitResult: {
            at?: string | number | null;
            outcome: components["schemas"]["AttemptOutcome"];
            id?: string | number;
            input?: unknown;
            idempotency_key?: string | number;
            status_code?: number | null;
            error?: string;
            response?: unknown;
            checks?: components["schemas"]["PostedCheck"][];
        };
        PermitResultForm: {
            state: components["schemas"]["StepState"];
            verdict: components["schemas"]["Verdict"];
            settled_at: string | null;
            warnings: string[];
        };
        PermitTransaction: {
            steps?: components["schemas"]["PostedStep"][];
            expectations?: components["schemas"]["PostedExpectation"][];
            id: string | number;
            workflow?: string;
            intent?: string;
            status?: components["schemas"]["Status"] | null;
            due_at?: string | number | null;
            authority?: components["schemas"]["PostedAuthority"];
            amount?: components["schemas"]["PostedAmount"] | null;
            references?: {
                [key: string]: string | null;
            };
            preconditions?: components["schemas"]["PostedPrecondition"][];
        };
        PostedAmount: {
            value: string | number;
            currency: string;
        };
        PostedAttempt: {
            at: string | number;
            outcome: components["schemas"]["AttemptOutcome"];
            id?: string | number;
            input?: unknown;
            idempotency_key?: string | number;
            status_code?: number | null;
            error?: string;
            response?: unknown;
        };
        PostedAuthority: {
            granted_by?: string;
            scope?: string;
            expires_at?: string | number | null;
        };
        PostedCheck: {
            at: string | number;
            method: components["schemas"]["CheckMethod"];
            result: components["schemas"]["CheckResult"];
            id?: string | number;
            authoritative?: boolean | null;
            lag_seconds?: number;
            reference?: string;
            detail?: string;
            duplicate?: boolean;
        };
        PostedExpectation: {
            id: string | number;
            description?: string;
            system?: string;
            step?: string | number;
            expected?: unknown;
            observed?: unknown;
            observed_at?: string | number | null;
        };
        PostedIdempotency: {
            key?: string | number;
            expires_at?: string | number | null;
            replays_errors?: boolean | null;
        };
        PostedPausedAction: {
            id: string | number;
            name?: string;
            destination?: string;
            input?: unknown;
            consequence?: string;
            irreversible?: boolean | null;
            editable?: string[] | null;
            needs_approval?: boolean;
        };
        PostedPrecondition: {
            description?: string;
            met?: boolean | null;
            at?: string | number | null;
        };
        PostedStep: {
            id: string | number;
            name?: string;
            system?: string;
            input?: unknown;
            editable?: string[] | null;
            compensation?: string;
            undoes?: string | number;
            irreversible?: boolean | null;
            commit_point?: boolean | null;
            settle_seconds?: number | null;
            idempotency?: components["schemas"]["PostedIdempotency"];
            attempts?: components["schemas"]["PostedAttempt"][];
            checks?: components["schemas"]["PostedCheck"][];
            records_left_out?: number;
        };
        PostedTransaction: {
            steps?: components["schemas"]["PostedStep"][];
            expectations?: components["schemas"]["PostedExpectation"][];
            id?: string | number;
            workflow?: string;
            intent?: string;
            status?: components["schemas"]["Status"] | null;
            due_at?: string | number | null;
            authority?: components["schemas"]["PostedAuthority"];
            amount?: components["schemas"]["PostedAmount"] | null;
            references?: {
                [key: string]: string | null;
            };
            preconditions?: components["schemas"]["PostedPrecondition"][];
        };
        Precondition: {
            description: string;
            met: boolean | null;
            at: string | null;
        };
        Problem: {
            title: string;
            status: number;
            code: string;
            detail: string;
            errors?: components["schemas"]["FieldProblem"][];
        };
        Reason: "unknown_outcome" | "rejected" | "retries_exhausted" | "reconciliation_failed" | "compensation_failed" | "approval_required";
        RecordedForm: {
            id: string;
            workflow: string | null;
            intent: string | null;
            status: components["schemas"]["Status"];
            committed: "yes" | "no" | "unknown";
            due_at: string | null;
            authority: components["schemas"]["Authority"] | null;
            amount: components["schemas"]["Amount"] | null;
            other_amounts: components["schemas"]["Amount"][];
            edited_amount: components["schemas"]["Amount"] | null;
            references: {
                [key: string]: string;
            };
            preconditions: components["schemas"]["Precondition"][];
            steps: components["schemas"]["StepForm"][];
            expectations: components["schemas"]["ExpectationForm"][];
            erased_at: string | null;
            escalations: components["schemas"]["EscalationInBrief"][];
            warnings: string[];
        };
        Recording: {
            steps?: components["schemas"]["PostedStep"][];
            expectations?: components["schemas"]["PostedExpectation"][];
            id?: string | number;
            workflow?: string;
            intent?: string;
            status?: components["schemas"]["Status"] | null;
            due_at?: string | number | null;
            authority?: components["schemas"]["PostedAuthority"];
            amount?: components["schemas"]["PostedAmount"] | null;
            references?: {
                [key: string]: string | null;
            };
            preconditions?: components["schemas"]["PostedPrecondition"][];
            title?: string;
            severity?: components["schemas"]["Severity"] | null;
            remediations?: components["schemas"]["Kind"][] | null;
            paused_actions?: components["schemas"]["PostedPausedAction"][];
            resume?: unknown;
        };
        RemediationForm: {
            id: string;
            kind: components["schemas"]["Kind"];
            state: components["schemas"]["RemediationState"];
            escalation_id: string;
            key: string;
            reason: string | null;
            edits: {
                [key: string]: unknown;
            };
            decided_by: string | null;
            by_standing_order: boolean;
            approved_by: string | null;
            created_at: string;
            expires_at: string;
            started_at: string | null;
            ended_at: string | null;
            escalation_state: components["schemas"]["State"];
            outcome: components["schemas"]["Outcome"] | null;
            warnings?: string[];
        };
        RemediationPage: {
            items: components["schemas"]["RemediationForm"][];
            next: string | null;
        };
        RemediationState: "proposed" | "pending" | "started" | "succeeded" | "failed" | "unknown" | "cancelled" | "expired";
        Result: {
            steps?: components["schemas"]["PostedStep"][];
            expectations?: components["schemas"]["PostedExpectation"][];
            outcome: components["schemas"]["ResultOutcome"];
            detail?: string;
            still_running?: boolean;
        };
        ResultOutcome: "succeeded" | "failed" | "unknown";
        Retry: "safe" | "check_first" | "blocked";
        RoutedBy: "rule" | "agent" | "fallback" | "transaction" | "transfer";
        SetAside: "skipped" | "dropped" | "rejected";
        Severity: "critical" | "high" | "normal" | "low";
        Starting: {
            runner: string | number;
            with_held?: boolean;
        };
        State: "open" | "on_hold" | "awaiting_approval" | "remediating" | "closed";
        Status: "running" | "completed" | "abandoned";
        StepForm: {
            id: string;
            name: string | null;
            system: string | null;
            state: components["schemas"]["StepState"];
            verdict: components["schemas"]["Verdict"];
            input: unknown;
            editable: string[];
            compensation: string | null;
            undoes: string | null;
            irreversible: boolean;
            commit_point: boolean;
            paused: boolean;
            set_aside: components["schemas"]["SetAside"] | null;
            settle_seconds: number;
            idempotency: components["schemas"]["Idempotency"] | null;
            permit: components["schemas"]["PermitOut"] | null;
            attempts: components["schemas"]["AttemptForm"][];
            checks: components["schemas"]["CheckForm"][];
        };
        StepStanding: {
            id: string;
            state: components["schemas"]["StepState"];
            live: boolean;
            reference: string | null;
        };
        StepState: "compensated" | "confirmed" | "absent" | "differs" | "accepted" | "submitted" | "unresolved" | "rejected" | "prepared";
        StepToRun: {
            step: string;
            undoes: string | null;
            idempotency_key: string | null;
            edits: {
                [key: string]: unknown;
            };
        };
        Stopped: "too_early" | "rightly" | "too_late";
        TransactionForm: {
            id: string;
            workflow: string | null;
            intent: string | null;
            status: components["schemas"]["Status"];
            committed: "yes" | "no" | "unknown";
            due_at: string | null;
            authority: components["schemas"]["Authority"] | null;
            amount: components["schemas"]["Amount"] | null;
            other_amounts: components["schemas"]["Amount"][];
            edited_amount: components["schemas"]["Amount"] | null;
            references: {
                [key: string]: string;
            };
            preconditions: components["schemas"]["Precondition"][];
            steps: components["schemas"]["StepForm"][];
            expectations: components["schemas"]["ExpectationForm"][];
            erased_at: string | null;
        };
        Unapproved: "step" | "input";
        Verdict: {
            retry: components["schemas"]["Retry"];
            reason: components["schemas"]["VerdictReason"];
            explanation: string;
            until: string | null;
        };
        VerdictReason: "already_applied" | "differs" | "compensated" | "authority_expired" | "never_applied" | "proven_absent" | "key_protects" | "not_established";
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export interface operations {
    read_escalation: {
        parameters: {
            path: {
                escalation_id: string;
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EscalationForm"];
                };
            };
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    poll: {
        parameters: {
            query?: {
                cursor?: string;
                limit?: number;
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RemediationPage"];
                };
            };
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    read_remediation: {
        parameters: {
            path: {
                remediation_id: string;
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RemediationForm"];
                };
            };
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    read_transaction: {
        parameters: {
            path: {
                transaction_id: string;
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RecordedForm"];
                };
            };
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    record_transaction: {
        parameters: {
            path: {
                transaction_id: string;
            };
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["Recording"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RecordedForm"];
                };
            };
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RecordedForm"];
                };
            };
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    hand_over: {
        parameters: {
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Handoff"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EscalationForm"];
                };
            };
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EscalationForm"];
                };
            };
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    request_permit: {
        parameters: {
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["PermitRequest"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["PermitForm"];
                };
            };
            201: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["PermitForm"];
                };
            };
            409: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["PermitRefusal"];
                };
            };
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    report_permit_result: {
        parameters: {
            path: {
                permit_id: string;
            };
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["PermitResult"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["PermitResultForm"];
                };
            };
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    report_cannot_start: {
        parameters: {
            path: {
                remediation_id: string;
            };
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["CannotStart"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Noted"];
                };
            };
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    report_result: {
        parameters: {
            path: {
                remediation_id: string;
            };
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Result"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RemediationForm"];
                };
            };
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    start: {
        parameters: {
            path: {
                remediation_id: string;
            };
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Starting"];
            };
        };
        responses: {
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Instruction"];
                };
            };
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
}
