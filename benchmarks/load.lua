-- wrk's side of load.py. Arguments: method, body, the marker of a good reply, a name for the run.

local OPEN_CONVERSATIONS, CALLS_IN_EACH = 256, 4
local threads = {}
local body, marker, run
local sent = 0
good, bad, sample = 0, 0, ""

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wrk.method, body, marker, run = args[1], args[2], args[3], args[4]
end

function request()
  sent = sent + 1
  local wave = math.floor(sent / (OPEN_CONVERSATIONS * CALLS_IN_EACH))
  local filled = body:gsub("@(%a+)@", {
    call = run .. "-" .. sent,
    conversation = run .. "-" .. wave .. "-" .. sent % OPEN_CONVERSATIONS,
  })
  return wrk.format(nil, nil, nil, body ~= "" and filled or nil)
end

function response(status, _, reply)
  if status == 200 and reply and reply:find(marker, 1, true) then
    good = good + 1
  else
    bad, sample = bad + 1, status .. " " .. (reply or ""):sub(1, 300):gsub("%s+", " ")
  end
end

function done(summary, latency)
  local thread, errors = threads[1], summary.errors
  local lost = errors.connect + errors.read + errors.write + errors.timeout
  print(table.concat({
    "result", thread:get("good"), thread:get("bad") + lost,
    summary.duration, latency:percentile(50), thread:get("sample"),
  }, "\t"))
end
