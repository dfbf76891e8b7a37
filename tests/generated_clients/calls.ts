// Type-checked against schema.d.ts, which test_typescript.py generates. Never executed.
import createClient from "openapi-fetch";
import type { paths } from "./schema.js";

const client = createClient<paths>({ baseUrl: "http://127.0.0.1:8000" });
const params = { query: { model: "salary-experience" } };

// The README's request.
const { data, error } = await client.POST("/score", { params, body: { salary: 7, experience: 1 } });
data?.decision satisfies "approve" | "refer" | "decline" | undefined;
error?.detail satisfies string | undefined;
error?.code satisfies string | undefined;

// @ts-expect-error: an input is a scalar.
await client.POST("/score", { params, body: { salary: [7], experience: 1 } });
// @ts-expect-error: `probability` is a number.
data?.probability satisfies string | undefined;

await client.POST("/score/batch", { params, body: [{ salary: 7, experience: null }] });
// @ts-expect-error: a row of a batch is an object.
await client.POST("/score/batch", { params, body: [7] });

await client.POST("/outcomes", { body: [{ reference: "APP-1042", outcome: "good" }] });
// @ts-expect-error: `outcome` is "good" or "bad".
await client.POST("/outcomes", { body: [{ reference: "APP-1042", outcome: "repaid" }] });

// A property that has a default value may be omitted.
const path = { name: "salary-experience" };
await client.POST("/admin/models/{name}/activate", { params: { path }, body: { version: 1 } });
await client.POST("/admin/models/{name}/compare", { params: { path }, body: { version: 2 } });
await client.PUT("/admin/models/{name}/policy", {
  params: { path },
  body: { threshold: 0.6, points: { base: 500 } },
});

// The response is a page, or a string with `Accept: text/csv`.
const { data: page } = await client.GET("/decisions");
if (typeof page !== "string") page?.items[0].probability satisfies number | undefined;
