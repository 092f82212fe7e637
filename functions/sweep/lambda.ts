import type { Deployment } from "../../shared/config/deployment.ts";
import { busPublisher } from "../aws/bus.ts";
import { setting } from "../aws/environment.ts";
import { createSweepHandler, type SweepHandler } from "./handler.ts";

/** The handler on AWS. */
export function lambda(deployment: Deployment): SweepHandler {
  return createSweepHandler(deployment, { publish: busPublisher(setting("BELAY_BUS")) });
}
