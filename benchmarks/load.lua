-- For wrk. Arguments: a file with one JSON body per line, a bearer key, a placeholder, a prefix for
-- unique values, and "idempotent" to send an Idempotency-Key.

local requests, request_count, placeholder, prefix = {}, 0, "", ""

function init(args)
  placeholder, prefix = args[3], args[4]
  local headers = { ["Content-Type"] = "application/json" }
  if args[2] ~= "" then headers["Authorization"] = "Bearer " .. args[2] end
  if args[5] == "idempotent" then headers["Idempotency-Key"] = placeholder end
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, headers, body)
  end
end

function request()
  request_count = request_count + 1
  -- The value is as long as the placeholder, so Content-Length stays correct.
  local unique_value = string.format("%s%0" .. (#placeholder - #prefix) .. "d", prefix, request_count)
  return (requests[request_count % #requests + 1]:gsub(placeholder, unique_value))
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format("%d %f %f %f %d", summary.requests, summary.duration / 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout))
end
