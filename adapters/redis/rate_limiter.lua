-- Grants evenly spaced slots to tickets by self-clocked fair queuing, on Redis's clock.
--
-- A new ticket's tag is the last tag of its queue, or the last granted tag if that is greater, plus
-- its queue's cost. Tickets are granted in tag order. So each queue is FIFO, a cheaper queue is
-- served more often, and every ticket's turn comes.
--
-- A ticket whose holder does not return costs at most one slot: the tickets behind it become
-- eligible at their own times. It is then not counted, and gets the next slot if it does return.
--
-- KEYS[1]   hash: `next_slot` (Unix time) and `granted_tag`
-- KEYS[2]   sorted set: each ticket, scored by the time at which it is considered abandoned
-- KEYS[3..] sorted set for each queue, highest priority first: its tickets, scored by tag
-- ARGV[1]   JSON: see `RateLimiter._run_script`
-- Returns {name, 1 if granted, seconds until its slot} for each ticket.

local request = cjson.decode(ARGV[1])
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local state = redis.call('HMGET', KEYS[1], 'next_slot', 'granted_tag')
local next_slot, granted_tag = tonumber(state[1]) or now, tonumber(state[2]) or 0
if request.pause > 0 then next_slot = math.max(next_slot, now + request.pause) end

local function get_queue_key(priority) return KEYS[3 + priority] end

-- A member is its priority's digit followed by the ticket's name.
local function remove_ticket(member)
    redis.call('ZREM', get_queue_key(tonumber(member:sub(1, 1))), member)
    redis.call('ZREM', KEYS[2], member)
end

local function enqueue_ticket(member, priority)
    local queue = get_queue_key(priority)
    local tag = tonumber(redis.call('ZSCORE', queue, member))
    if not tag then
        local last_tag = tonumber(redis.call('ZRANGE', queue, -1, -1, 'WITHSCORES')[2]) or 0
        tag = math.max(last_tag, granted_tag) + request.costs[priority + 1]
        redis.call('ZADD', queue, tag, member)
    end
    return tag
end

local function count_tickets_ahead(ticket)
    local count, lower_bound = 0, string.format('(%d', granted_tag)
    for priority = 0, #request.costs - 1 do
        local upper_bound = string.format(priority < ticket.priority and '%d' or '(%d', ticket.tag)
        count = count + redis.call('ZCOUNT', get_queue_key(priority), lower_bound, upper_bound)
    end
    return count
end

for _, member in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', now, 'LIMIT', 0, 1000)) do
    remove_ticket(member)
end

for _, ticket in ipairs(request.tickets) do
    ticket.member = ticket.priority .. ticket.name
    ticket.tag = enqueue_ticket(ticket.member, ticket.priority)
end
table.sort(request.tickets, function(left, right)
    if left.tag ~= right.tag then return left.tag < right.tag end
    return left.priority < right.priority
end)

local results = {}
for index, ticket in ipairs(request.tickets) do
    local wait = next_slot + count_tickets_ahead(ticket) * request.interval - now
    local is_granted = wait <= request.lookahead
    if is_granted then
        wait = math.max(next_slot - now, 0)
        next_slot = now + wait + request.interval
        granted_tag = math.max(granted_tag, ticket.tag)
    end
    if is_granted or (request.max_wait ~= cjson.null and wait > request.max_wait) then
        remove_ticket(ticket.member)
    else
        redis.call('ZADD', KEYS[2], now + request.ticket_lifetime, ticket.member)
    end
    results[index] = {ticket.name, is_granted and 1 or 0, tostring(wait)}
end

redis.call('HSET', KEYS[1], 'next_slot', string.format('%.6f', next_slot), 'granted_tag', granted_tag)
local ttl_seconds = math.ceil(math.max(next_slot - now, 0) + request.ticket_lifetime)
for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, ttl_seconds) end
return results
