import { LABEL_KEY, LABEL_VALUE } from "../../kube/selector.ts";
import { OPTIONAL, opaqueType, optionalOf, STRING } from "../values.ts";
import { type Overload, overload, scanning } from "./overload.ts";
import { isDate } from "./time.ts";
import { isUrl } from "./urls.ts";

const FORMAT = opaqueType<string>("kubernetes.NamedFormat", (name) => name);
const LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const CLOCK = /^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)$/i;

type Test = (text: string) => boolean;

const dns1123Label: Test = (text) => text.length <= 63 && LABEL.test(text);
const dns1035Label: Test = (text) => dns1123Label(text) && /^[a-z]/.test(text);
const dns1123Subdomain: Test = (text) => text.length <= 253 && text.split(".").every((part) => LABEL.test(part));

/** A prefix, such as a generateName, may end in a dash. */
function prefixOf(test: Test): Test {
  return (text) => test(text.length > 1 && text.endsWith("-") ? `${text.slice(0, -2)}a` : text);
}

const FORMATS = new Map<string, Test>(
  Object.entries<Test>({
    dns1123Label,
    dns1035Label,
    dns1123Subdomain,
    dns1123LabelPrefix: prefixOf(dns1123Label),
    dns1035LabelPrefix: prefixOf(dns1035Label),
    dns1123SubdomainPrefix: prefixOf(dns1123Subdomain),
    qualifiedName: (text) => LABEL_KEY.test(text),
    labelValue: (text) => LABEL_VALUE.test(text),
    uri: isUrl,
    uuid: (text) => /^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$/i.test(text),
    byte: (text) => text.length % 4 === 0 && /^[a-z0-9+/]+={0,2}$/i.test(text),
    date: isDate,
    datetime: (text) => isDate(text.slice(0, 10)) && /t/i.test(text.charAt(10)) && CLOCK.test(text.slice(11)),
  }),
);

export const namedFormats: readonly Overload[] = [
  ...[...FORMATS.keys()].map((name) => overload(`format.${name}`, [], FORMAT, () => FORMAT.of(name))),
  overload("format.named", [STRING], OPTIONAL, ([name]) => optionalOf(FORMATS.has(name) ? FORMAT.of(name) : undefined)),
  scanning(".validate", [FORMAT, STRING], OPTIONAL, ([{ data: name }, text]) => {
    return optionalOf(FORMATS.get(name)?.(text) ? undefined : [`is not a valid ${name}`]);
  }),
];
