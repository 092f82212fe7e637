import middy from "@middy/core";
import type { Context } from "aws-lambda";
import { type AdmissionPorts, createAdmission } from "../../shared/admission/admission.ts";
import { PROBE_ROUTE, probeAnswer } from "../../shared/admission/probe.ts";
import { type AdmissionResponse, replyTo } from "../../shared/admission/review.ts";
import type { Deployment } from "../../shared/config/deployment.ts";
import type { AdmissionRequest } from "../../shared/policy/guard.ts";
import { apiServerBudgetMs, authenticate, type HttpEvent, Rejection, reviewIn, type Webhook } from "./request.ts";

export interface HttpReply {
  readonly statusCode: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string;
}

export type AdmissionHandler = (event: HttpEvent, context: Context) => Promise<HttpReply>;

const REPLY_MARGIN_MS = 250;
const headers = { "content-type": "application/json" };

export function createAdmissionHandler(deployment: Deployment, ports: AdmissionPorts): AdmissionHandler {
  const admission = createAdmission(deployment, ports);

  function answer(
    { cluster, phase, route }: Webhook,
    request: AdmissionRequest,
    budgetMs: number,
  ): AdmissionResponse | Promise<AdmissionResponse> {
    if (route?.startsWith(PROBE_ROUTE)) {
      const status = { code: 403, reason: "Forbidden", message: probeAnswer(route, deployment.revision) };
      return { uid: request.uid, allowed: false, status };
    }
    if (phase === "mutate") return admission.stamp({ cluster, request, route });
    return admission.validate({ cluster, request, route, budgetMs });
  }

  async function review(event: HttpEvent, context: Context): Promise<HttpReply> {
    const webhook = authenticate(event, deployment.clusters);
    const received = reviewIn(event, webhook.cluster);
    const budgetMs = Math.min(apiServerBudgetMs(event), context.getRemainingTimeInMillis() - REPLY_MARGIN_MS);
    const answered = answer(webhook, received.request, budgetMs);
    const response = answered instanceof Promise ? await answered : answered;
    return { statusCode: 200, headers, body: JSON.stringify(replyTo(received, response)) };
  }

  // Each guard has its own deadline and failurePolicy, so middy's one early timeout is off.
  return middy<HttpEvent, HttpReply, Error, Context>({ timeoutEarlyInMillis: 0 })
    .onError(({ error }): HttpReply | undefined => {
      if (!(error instanceof Rejection)) return undefined;
      const { status, cluster, message, detail } = error;
      ports.report({ type: "rejected", status, cluster, message });
      return {
        statusCode: status,
        headers,
        body: JSON.stringify({ message: detail ? `${message}: ${detail}` : message }),
      };
    })
    .handler(review);
}
