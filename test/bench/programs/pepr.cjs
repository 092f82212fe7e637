// The rule as a Pepr module. `pepr build` would minify this file, and leave Pepr itself as it is.
const { a, Capability, PeprModule } = require("pepr");

const rule = new Capability({ name: "admins-only", description: "Only an administrator creates a RoleBinding" });
rule
  .When(a.RoleBinding)
  .IsCreated()
  .Validate((review) => {
    const { groups, username } = review.Request.userInfo;
    return groups.includes("system:masters") ? review.Approve() : review.Deny(`${username} is no administrator`, 403);
  });

const pepr = { uuid: "bench", onError: "reject", alwaysIgnore: { namespaces: [] } };
// Given only a port, it would listen on every interface.
new PeprModule({ description: "", pepr }, [rule], { deferStart: true }).start({
  host: "127.0.0.1",
  port: Number(process.argv[2]),
});
